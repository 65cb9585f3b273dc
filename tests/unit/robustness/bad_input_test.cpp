#include <gmock/gmock.h>

#include "../resources/scratch.h"
#include "base/json.h"
#include "base/text.h"
#include "checks/resources/probes/cgroups.h"
#include "checks/tasks/probes/bundles.h"
#include "policy/command_line.h"

// Input that once broke a parser. Most of it comes from the fuzzers.
namespace watchdog {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

TEST(BadInput, ACommandWithANulByteIsRefused) {
  EXPECT_TRUE(split_command_line("rm /a\0/b"s).failed_with(ErrorKind::invalid));
}

TEST(BadInput, JsonCannotTakeFiftyTimesItsSizeInMemory) {
  std::string zeros = "[";
  const std::string row = "[" + join(std::vector<std::string>(1000, "0"), ",") + "],";
  for (int count = 0; count < 1000; ++count) zeros += row;
  const Result<Json> parsed = Json::parse(zeros + "0]");
  ASSERT_FALSE(parsed);
  EXPECT_THAT(parsed.error().message, HasSubstr("more than 1000000 values"));
}

TEST(BadInput, APidThatIsTooLargeDoesNotWrapAroundToAnother) {
  const Scratch bundle;
  bundle.write("init.pid", "4294967298");
  EXPECT_EQ(tasks::read_bundle(bundle.path()).init_pid, 0);
}

TEST(BadInput, HugeCountersDoNotOverflow) {
  const std::string huge = "1000000000000000000";
  const Scratch root;
  root.write("cgroup.controllers", "io");
  root.write("io.stat", join(std::vector(10, "8:0 rbytes=" + huge), "\n"));
  const resources::Cgroups cgroups(root.path());
  EXPECT_GT(cgroups.io_bytes(""), 0);
  EXPECT_THAT(find_memory_limit(cgroups, "", "MemTotal: " + huge).description, HasSubstr("of 1.0 EiB"));
}

}  // namespace
}  // namespace watchdog
