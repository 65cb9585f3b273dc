#include <gtest/gtest.h>

#include <map>
#include <set>

#include "../../fuzz/fuzz.h"
#include "base/text.h"
#include "host/file.h"

namespace watchdog::fuzz {
namespace {

// A property that does not hold aborts.
TEST(FuzzSeeds, EveryParserHasSomeAndKeepsItsPropertiesOnThem) {
  const std::map<std::string, Target> targets{{"cluster", cluster_target()}, {"host", host_target()},
                                              {"kubelet", kubelet_target()}, {"policy", policy_target()},
                                              {"runtime", runtime_target()}, {"stored", stored_target()},
                                              {"text", text_target()}};
  EXPECT_EQ(list_folder("tests/fuzz/targets")->size(), targets.size());
  for (const auto& [name, target] : targets) {
    const std::string folder = "tests/fuzz/seeds/" + name;
    std::set<std::string_view> fed;
    for (const std::string& seed : list_folder(folder).value_or({})) {
      fed.insert(feed(target, *read_file(cat(folder, '/', seed))));
    }
    std::set<std::string_view> parsers;
    for (const Parser& parser : target) parsers.insert(parser.name);
    EXPECT_EQ(fed, parsers) << name;
  }
}

}  // namespace
}  // namespace watchdog::fuzz
