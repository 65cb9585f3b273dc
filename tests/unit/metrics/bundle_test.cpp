#include <gmock/gmock.h>

#include "bundle/redact.h"
#include "policy/command_line.h"
#include "policy/load.h"
#include "policy/show.h"

namespace watchdog::bundle {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST(Redact, WithholdsWhatLooksLikeACredential) {
  for (const auto& [text, kept] : {
           std::pair{"rw,user=a,password=hunter2,vers=3", "rw,user=a,password=[withheld],vers=3"},
           {R"({"Token": "a b", "n": 1})", R"({"Token": "[withheld]", "n": 1})"},
           {"AWS_SECRET_ACCESS_KEY=abc next", "AWS_SECRET_ACCESS_KEY=[withheld] next"},
           {"GET https://me:pw@host/path@x", "GET https://[withheld]@host/path@x"},
           {"Authorization: Bearer abc.def", "Authorization: Bearer [withheld]"},
           {"got eyJhbGciOiJSUzI1NiJ9.e30.c2ln back", "got [withheld] back"},
           {"a\n-----BEGIN KEY-----\nxyz\n-----END KEY-----\nb", "a\n[withheld]\nb"},
           {"cut -----BEGIN KEY-----\nxyz", "cut [withheld]"},
       }) {
    EXPECT_EQ(redact(text), kept);
  }
}

TEST(Redact, KeepsWhatADiagnosisNeeds) {
  for (const char* text : {"umount /pods/1/volumes/kubernetes.io~secret/token: target is busy",
                           "unix:///run/a.sock", "shim.go:42 +0x1f", "token=", ""}) {
    EXPECT_EQ(redact(text), text);
  }
}

TEST(Redact, KeepsOnlyTheFactsOfAnExecFinding) {
  const Result<Json> status = Json::parse(R"({
      "policy_error": "/etc/runtime-watchdog/policy.conf:2: Command=login 'hunter2: the closing ' is missing",
      "checks": [{"name": "exec", "detail": "hunter2"}],
      "findings": [{"reason": "ExecFailed", "pod": "default/web", "evidence": ["hunter2"], "new": {"field": "hunter2"}},
                   {"reason": "MountBusy", "message": "it is busy", "pid": 7}]})");
  ASSERT_TRUE(status);
  EXPECT_THAT(redact_json(*status).dump(),
              AllOf(Not(HasSubstr("hunter2")), HasSubstr("policy.conf:2"), HasSubstr("ExecFailed"),
                    HasSubstr("default/web"), HasSubstr("it is busy")));
}

TEST(Redact, WithholdsWhatAnAlertPrinted) {
  const Json gap =
      Json::object().set("message", "the alert a fails: it exited with 1; it printed: bad hunter2");
  EXPECT_EQ(redact_json(gap)["message"].text(),
            "the alert a fails: it exited with 1; it printed: [withheld]");
}

TEST(Redact, KeepsOnlyTheProgramOfACommand) {
  const Result<Policy> policy = parse_policy("[Exec a]\nContainer=db\nCommand=mysql -phunter2", "p");
  ASSERT_TRUE(policy) << policy.error().message;
  EXPECT_THAT(show_policy(without_arguments(*policy), Shown::changes),
              AllOf(Not(HasSubstr("hunter2")), HasSubstr("Command=mysql [withheld]")));

  const Result<Policy> quoted = parse_policy("[Exec b]\nContainer=db\nCommand='mysql -phunter2'", "p");
  ASSERT_FALSE(quoted);
  EXPECT_THAT(quoted.error().message, Not(HasSubstr("hunter2")));
}

}  // namespace
}  // namespace watchdog::bundle
