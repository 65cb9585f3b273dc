#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "checks/list/reasons.h"
#include "engine/keys.h"
#include "host/file.h"
#include "policy/load.h"

namespace watchdog {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;

class PolicyFilesTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root.data()), nullptr); }
  void TearDown() override { fs::remove_all(root); }

  std::string write(const std::string& name, const std::string& text) const {
    std::string path = root + name;
    EXPECT_TRUE(make_folder(fs::path(path).parent_path(), 0755));
    EXPECT_TRUE(write_atomically(path, text, 0644));
    return path;
  }

  std::string drop_in(const std::string& prefix, const std::string& name, const std::string& text) const {
    return write(prefix + "/runtime-watchdog/policy.conf.d/" + name, text);
  }

  LoadedPolicy load() const {
    const Result<LoadedPolicy> loaded = load_policy({.root = root});
    EXPECT_TRUE(loaded) << loaded.error().message;
    return loaded.value_or({});
  }

  std::string refusal(const std::string& file = "", bool refuse_writable = false) const {
    const Result<LoadedPolicy> loaded = load_policy({file, refuse_writable, root});
    return loaded.failed_with(ErrorKind::invalid) ? loaded.error().message : "accepted";
  }

  std::string root = "/tmp/policy-test.XXXXXX";
  const std::string observe = "[Watchdog]\nMode=observe\n";
  const std::string main_file = "/etc/runtime-watchdog/policy.conf";
};

TEST_F(PolicyFilesTest, AllAreOptional) {
  EXPECT_THAT(load().files, IsEmpty());
  EXPECT_EQ(refusal("/dev/null"), "accepted");
  EXPECT_THAT(refusal(root + "/missing.conf"), HasSubstr("missing.conf: No such file"));
}

TEST_F(PolicyFilesTest, DropInsApplyByNameWhicheverFolderHoldsThem) {
  const std::string main = write(main_file, "[Check list]\nPeriodSec=1\nTimeoutSec=1\n");
  const std::string last = drop_in("/usr/lib", "30-c.conf", "[Check list]\nPeriodSec=4\n");
  const std::string first = drop_in("/etc", "10-a.conf", "[Check list]\nPeriodSec=2\n");
  const std::string second = drop_in("/run", "20-b.conf", "[Check list]\nPeriodSec=3\n");
  const LoadedPolicy loaded = load();
  EXPECT_THAT(loaded.files, ElementsAre(main, first, second, last));
  EXPECT_EQ(loaded.policy.check(checks::list).period, 4s);
  EXPECT_EQ(loaded.policy.get(keys::of(checks::list).timeout).origin, main + ":3");
  EXPECT_THAT(loaded.warnings, IsEmpty());
}

TEST_F(PolicyFilesTest, AFileHidesItsNamesakeAndALinkToNullMasksIt) {
  drop_in("/usr/lib", "a.conf", "never read");
  drop_in("/run", "a.conf", observe);
  EXPECT_TRUE(load().policy.observing());
  const std::string mask = drop_in("/etc", "a.conf", "");
  EXPECT_FALSE(load().policy.observing());
  fs::remove(mask);
  fs::create_symlink("/dev/null", mask);
  EXPECT_FALSE(load().policy.observing());
}

TEST_F(PolicyFilesTest, ADropInReplacesAListButDoesNotInheritASection) {
  write(main_file, "[Rule RuntimeDown]\nEscalate=reboot\n");
  drop_in("/etc", "a.conf", "[Rule RuntimeDown]\nEscalate=notify\n");
  EXPECT_THAT(load().policy.rule(reasons::RuntimeDown).escalate, ElementsAre(Step{Action::notify, ""}));
  drop_in("/etc", "b.conf", "Escalate=reboot\n");
  EXPECT_THAT(refusal(), HasSubstr("b.conf:1: "));
}

TEST_F(PolicyFilesTest, WhatIsNotReadOrHasNoEffectGetsAWarning) {
  drop_in("/etc", "10-observe.cnf", observe);
  drop_in("/etc", "10-old.conf.bak", observe);
  drop_in("/etc", ".hidden.conf", observe);
  EXPECT_FALSE(load().policy.observing());
  EXPECT_THAT(load().warnings, ElementsAre(HasSubstr("10-observe.cnf: not read")));

  write(main_file, "[Watchdog]\nMode=repair\nMode=observe\n[Rule CniHung]\nMode=repair\n");
  EXPECT_THAT(load().warnings, ElementsAre(HasSubstr(":3: this replaces Mode=repair"), HasSubstr("not read"),
                                           HasSubstr(":5: Mode=repair has no effect")));
}

TEST_F(PolicyFilesTest, AConditionNamedLikeTheKubeletsGetsAWarning) {
  write(main_file, "[Kubernetes]\nRuntimeCondition=Ready\n");
  EXPECT_THAT(load().warnings, ElementsAre(HasSubstr(":2: Ready belongs to the kubelet")));
}

TEST_F(PolicyFilesTest, ARuntimeOfAGuessedKindGetsAWarning) {
  write(main_file, "[Runtime moby]\nEndpoint=/run/moby.sock\n");
  EXPECT_THAT(load().warnings, ElementsAre(HasSubstr("set Kind=")));
  drop_in("/etc", "a.conf", "[Runtime Moby]\nKind=docker\n");
  EXPECT_THAT(load().warnings, IsEmpty());
}

TEST_F(PolicyFilesTest, NoWarningQuotesACommand) {
  write(main_file, "[Exec web]\nContainer=web\nCommand=login hunter2\nCommand=\nCommand=login >hunter2\n");
  EXPECT_THAT(load().warnings, AllOf(testing::SizeIs(2), testing::Each(testing::Not(HasSubstr("hunter2")))));
}

TEST_F(PolicyFilesTest, TheTotalSizeAndTheNumberOfFilesAreLimited) {
  drop_in("/etc", "a.conf", std::string(mebibyte / 8, '#'));
  drop_in("/run", "b.conf", std::string(mebibyte / 8, '#'));
  EXPECT_EQ(refusal(), "accepted");
  drop_in("/etc", "c.conf", "#");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("c.conf: "), HasSubstr("3 files are larger than 256 KiB in all")));

  drop_in("/etc", "a.conf", "");
  for (int i = 3; i < 256; ++i) drop_in("/etc", std::to_string(i) + ".conf", "");
  EXPECT_EQ(refusal(), "accepted");
  drop_in("/etc", "d.conf", "");
  EXPECT_THAT(refusal(), HasSubstr("d.conf: a policy may have at most 256 files"));
}

TEST_F(PolicyFilesTest, ShellSyntaxInACommandGetsAWarning) {
  const auto warnings_about = [this](const std::string& command) {
    write(main_file, "[Exec web]\nContainer=web\nCommand=" + command);
    return load().warnings;
  };
  for (const char* command :
       {"ps | grep web", "true && false", "date > /tmp/now", "ls 2>&1", "ls >/dev/null"})
    EXPECT_THAT(warnings_about(command), ElementsAre(HasSubstr("no shell reads Command="))) << command;
  for (const char* command : {"sh -c 'ps | grep web'", "sh -c '>/tmp/now date'", "grep -E a|b /etc/hosts"})
    EXPECT_THAT(warnings_about(command), IsEmpty()) << command;
}

TEST_F(PolicyFilesTest, ACommentOrARedirectionAfterAnAlertsCommandGetsAWarning) {
  write(main_file,
        "[Alert a]\nCommand=page # nights\n[Alert b]\nCommand=page 2>&1\n[Alert c]\nCommand=page #ops\n");
  EXPECT_THAT(load().warnings, ElementsAre(HasSubstr(":2: # and what follows it are arguments"),
                                           HasSubstr(":4: no shell reads")));
}

TEST_F(PolicyFilesTest, OnlyASmallRegularFileIsRead) {
  const std::string path = write(main_file, std::string(mebibyte / 4, '#'));
  EXPECT_EQ(refusal(), "accepted");
  fs::resize_file(path, mebibyte + 1);
  EXPECT_THAT(refusal(), HasSubstr("larger than 1 MiB"));

  fs::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0644), 0);
  EXPECT_THAT(refusal(), HasSubstr("not a regular file"));
  EXPECT_THAT(refusal("/dev/zero"), HasSubstr("not a regular file"));
  EXPECT_THAT(refusal(root), HasSubstr("a folder"));

  fs::remove(path);
  fs::create_symlink("gone.conf", path);
  EXPECT_THAT(refusal(), HasSubstr("No such file"));
}

TEST_F(PolicyFilesTest, TheServiceRefusesWhatAnotherUserCanChange) {
  const std::string target = write("/srv/fleet.conf", observe);
  if (geteuid() != 0) {
    EXPECT_THAT(refusal(target, true), HasSubstr("belongs to uid"));
    return;
  }
  const fs::path folder = fs::path(drop_in("/etc", "a.conf", observe)).parent_path();
  fs::create_symlink("../../../srv/fleet.conf", folder / "b.conf");
  fs::create_symlink("/dev/null", folder / "c.conf");
  ASSERT_EQ(refusal("", true), "accepted");

  for (const std::string& path : {target, root + "/srv", folder.string(), root + "/etc"}) {
    fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
    EXPECT_THAT(refusal("", true), AllOf(HasSubstr("chmod go-w"), EndsWith(fs::path(path).filename())));
    EXPECT_EQ(refusal("", false), "accepted");
    fs::permissions(path, fs::perms::others_write, fs::perm_options::remove);
  }
  ASSERT_EQ(chmod(folder.c_str(), 01777), 0);
  EXPECT_THAT(refusal("", true), HasSubstr("writable by other users")) << "anyone could add a drop-in";
  ASSERT_EQ(chown(target.c_str(), 1000, 0), 0);
  EXPECT_THAT(refusal(target, true), HasSubstr("belongs to uid 1000"));
}

TEST(ShippedPolicies, TheDefaultSetsNothing) {
  const Result<LoadedPolicy> loaded = load_policy({.file = "config/policy.conf"});
  ASSERT_TRUE(loaded) << loaded.error().message;
  EXPECT_THAT(loaded->policy.sections, IsEmpty());
}

TEST(ShippedPolicies, EachExampleIsValidAndDoesWhatItsNameSays) {
  std::map<std::string, Policy> examples;
  for (const fs::directory_entry& entry : fs::directory_iterator("config/examples")) {
    const Result<LoadedPolicy> loaded = load_policy({.file = entry.path()});
    ASSERT_TRUE(loaded) << loaded.error().message;
    EXPECT_THAT(loaded->warnings, IsEmpty());
    examples[entry.path().stem()] = loaded->policy;
  }
  EXPECT_TRUE(examples.at("observe-first").observing());
  EXPECT_THAT(examples.at("eks").instances("Exec"), testing::Not(IsEmpty()));
  EXPECT_EQ(examples.at("docker-host").rule(reasons::RuntimeUnresponsive).disruptive_after, 3min);
  EXPECT_EQ(examples.at("k3s").sections.at("Runtime containerd").at("Unit").text, "k3s.service");
}

}  // namespace
}  // namespace watchdog
