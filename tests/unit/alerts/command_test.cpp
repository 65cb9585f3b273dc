#include <gmock/gmock.h>

#include "host/subprocess.h"

namespace watchdog {
namespace {

TEST(Subprocess, TakesMoreInputThanAPipeHoldsWhetherOrNotItReads) {
  const std::string input(300'000, 'x');
  EXPECT_EQ(run_program({.command = {"cat"}, .input = input}, Deadline(1min)).output.value_or(""), input);
  EXPECT_TRUE(run_program({.command = {"true"}, .input = input}, Deadline(1min)).output);
}

TEST(Subprocess, GetsAPathUnlessItHasOne) {
  const auto path_with = [](const std::vector<std::string>& environment) {
    return run_program({.command = {"env"}, .environment = environment}, Deadline(1min)).output.value_or("");
  };
  EXPECT_THAT(path_with({}), testing::StartsWith("PATH=/"));
  EXPECT_EQ(path_with({"PATH=/bin:/usr/bin"}), "PATH=/bin:/usr/bin\n");
}

TEST(Subprocess, IsKilledAtTheDeadline) {
  EXPECT_TRUE(
      run_program({.command = {"sleep", "600"}}, Deadline(100ms)).output.failed_with(ErrorKind::timeout));
}

TEST(Subprocess, QuotesItsErrorsWithoutTheSecrets) {
  const ProgramResult result = run_program(
      {.command = {"sh", "-c", "echo cannot post to /hook/hunter2 >&2; exit 3"}, .secrets = {"hunter2"}},
      Deadline(1min));
  ASSERT_FALSE(result.output);
  EXPECT_EQ(result.output.error().message, "it exited with 3");
  EXPECT_EQ(result.errors, "cannot post to [withheld]");
}

}  // namespace
}  // namespace watchdog
