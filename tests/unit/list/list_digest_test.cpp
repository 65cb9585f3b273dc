#include <gtest/gtest.h>

#include <string>

#include "checks/list/probes/probes.h"

namespace watchdog {
namespace {

constexpr int state_field = 6;

std::string bytes_field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number * 8 + 2), static_cast<char>(bytes.size())} + bytes;
}

std::string entry(const std::string& id, char state, const std::string& label = "") {
  return bytes_field(1, bytes_field(1, id) + std::string{state_field * 8, state} + bytes_field(8, label));
}

std::optional<std::uint64_t> digest(const std::string& list) {
  return digest_of_cri_list(list, state_field);
}

TEST(ListDigest, IgnoresOrderAndLabels) {
  EXPECT_EQ(digest(entry("a", 1, "x") + entry("b", 2)), digest_of("a", 1) + digest_of("b", 2));
  EXPECT_EQ(digest(entry("b", 2) + entry("a", 1, "y")), digest_of("a", 1) + digest_of("b", 2));
  EXPECT_EQ(digest(""), 0U);
}

TEST(ListDigest, ChangesWithAnEntryOrItsState) {
  EXPECT_NE(digest(entry("a", 1)), digest(entry("a", 2)));
  EXPECT_NE(digest(entry("a", 1)), digest(entry("b", 1)));
  EXPECT_NE(digest(entry("a", 1)), digest(entry("a", 1) + entry("b", 0)));
}

TEST(ListDigest, SkipsFieldsOfLaterVersions) {
  const std::string fixed_width = std::string{9 * 8 + 5} + "1234";
  EXPECT_EQ(digest(bytes_field(2, "token") + entry("a", 1) + fixed_width), digest_of("a", 1));
}

TEST(ListDigest, RefusesAListThatIsCutOrBroken) {
  const std::string whole = entry("abc", 1, "label");
  for (std::size_t size = 1; size < whole.size(); ++size) EXPECT_FALSE(digest(whole.substr(0, size))) << size;
  EXPECT_FALSE(digest(bytes_field(1, "\x0a\x7f")));
  EXPECT_FALSE(digest("\x0a\xff\xff\xff\xff\x0f"));
  EXPECT_FALSE(digest(std::string(3, '\0')));
}

}  // namespace
}  // namespace watchdog
