#include <gmock/gmock.h>

#include <set>

#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/tasks/reasons.h"
#include "engine/keys.h"
#include "policy/command_line.h"
#include "policy/load.h"
#include "policy/schema.h"
#include "policy/show.h"
#include "policy/time_span.h"
#include "policy/values.h"

namespace watchdog {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

Policy accepted(const std::string& text) {
  const Result<Policy> policy = parse_policy(text, "p.conf");
  EXPECT_TRUE(policy) << policy.error().message;
  return policy.value_or({});
}

std::string refusal(const std::string& text) {
  const Result<Policy> policy = parse_policy(text, "p.conf");
  return policy.failed_with(ErrorKind::invalid) ? policy.error().message : "accepted";
}

// Every effective value, without its origin.
std::vector<std::string> values_of(const Policy& policy) {
  std::vector<std::string> values;
  const Json sections = show_policy_json(policy, Shown::everything);
  for (const std::string& section : sections.keys()) {
    for (const std::string& key : sections[section].keys()) {
      values.push_back(cat(section, " ", key, "=", sections[section][key]["value"].text()));
    }
  }
  return values;
}

Result<LoadedPolicy> load_input(const std::string& name) {
  return load_policy({.file = "tests/unit/policy/inputs/" + name});
}

TEST(Inputs, AFileAsTypedReadsLikeTheCleanOne) {
  const Result<LoadedPolicy> clean = load_input("clean.conf");
  const Result<LoadedPolicy> typed = load_input("as-typed.conf");
  ASSERT_TRUE(clean) << clean.error().message;
  ASSERT_TRUE(typed) << typed.error().message;
  EXPECT_EQ(values_of(typed->policy), values_of(clean->policy));

  EXPECT_TRUE(typed->policy.observing());
  EXPECT_EQ(typed->policy.check(checks::list).period, 90s);
  const Rule rule = typed->policy.rule(reasons::RuntimeUnresponsive);
  EXPECT_THAT(rule.actions, ElementsAre(Step{Action::dump, ""}, Step{Action::restart, ""}));
  EXPECT_THAT(rule.escalate,
              ElementsAre(Step{Action::reboot_required, ""}, Step{Action::start, "pager.service"}));
  EXPECT_EQ(rule.budget.count, 2);
  EXPECT_EQ(rule.budget.window, 1h);
}

TEST(Inputs, EachBadFileIsRefusedWithItsLineAndAdvice) {
  for (const auto& [name, line, advice] : {std::tuple{"misspelt-key.conf", 2, "did you mean Mode?"},
                                           {"no-section.conf", 1, "Mode belongs under [Watchdog]"},
                                           {"budget-without-window.conf", 4, "3/1h"},
                                           {"yaml.conf", 1, "the format is INI"}}) {
    const Result<LoadedPolicy> loaded = load_input(name);
    ASSERT_TRUE(loaded.failed_with(ErrorKind::invalid)) << name;
    EXPECT_THAT(loaded.error().message, AllOf(HasSubstr(cat(name, ":", line, ": ")), HasSubstr(advice)));
  }
}

TEST(Syntax, SpellingsThatMeanObserve) {
  for (const char* text : {"[Watchdog]\rMode=observe\r", "[ WATCHDOG ] # ours\n\tMODE\u00a0=\u00a0'Observe'",
                           "[Watchdog]\nMode=\u201cobserve\u201d", "[Watchdog]\nMode=\\\n# why\n  observe\n",
                           "[Watchdog]\n# a comment does not continue \\\nMode=observe",
                           "[Watchdog]\nProofSec=5 # nor does this one \\\nMode=observe",
                           "[Watchdog]\nMode=repair\n\ufeff[Watchdog]\nMode=observe\\"}) {
    EXPECT_TRUE(accepted(text).observing()) << text;
  }
}

TEST(Syntax, MistakesNameTheirLineAndCause) {
  const std::string rule = "[Rule RuntimeUnresponsive]\n";
  const std::vector<std::tuple<std::string, int, std::string>> cases{
      {"[Wachdog]\nMode=observe", 1, "did you mean [Watchdog]?"},
      {"[Watchdog\nMode=observe", 1, "no section header"},
      {"[Watchdog] Mode=observe", 1, "line of its own"},
      {"[Watchdog]\nMode observe", 2, "Key=value"},
      {"[Watchdog]\nMode=", 2, "missing"},
      {"[Watchdog]\nMode=obsrve", 2, "did you mean observe?"},
      {"[Watchdog]\nMode=observe ; for now", 2, "starts with #"},
      {"[Watchdog]\nPeriodSec=5", 2, "belongs under"},
      {"[Watchdog]\nRebootSentinel=flag", 2, "absolute"},
      {"[Watchdog]\nMode=obs\x1b[2Jerve", 2, "control character"},
      {"{\"Watchdog\": {}}", 1, "JSON"},
      {"\xff\xfe[", 1, "UTF-16"},
      {"[Check lsit]", 1, "did you mean [Check list]?"},
      {"[Check]", 1, "list, tasks"},
      {"[RuntimeDown]", 1, "did you mean [Rule RuntimeDown]?"},
      {"[Rule RuntimeUnresponsible]", 1, "did you mean [Rule RuntimeUnresponsive]?"},
      {"[Check list]\nPeriod=5", 2, "did you mean PeriodSec?"},
      {"[Check list]\nfailure_threshold=5", 2, "did you mean FailureThreshold?"},
      {"[Check list]\nPeriodSec=infinity", 2, "Enabled=no"},
      {"[Check list]\nTimeoutSec=0", 2, "cannot be 0"},
      {"[Check list]\nPeriodSec=5M", 2, "months"},
      {"[Check list]\nFailureThreshold=0", 2, "at least 1"},
      {"[Check list]\nFailureThreshold=4294967297", 2, "at most"},
      {"[Check list]\nEnabled=maybe", 2, "yes or no"},
      {rule + "Actions=dump restrat", 2, "did you mean restart?"},
      {rule + "Actions=unmount", 2, "cannot repair RuntimeUnresponsive"},
      {rule + "Actions=restart restart", 2, "twice"},
      {rule + "Actions=dump\nActions=restart", 3, "one line"},
      {rule + "Actions=dump \\\nBudget=1/1h", 2, "unknown action"},
      {rule + "Escalate=kill", 2, "cannot repair"},
      {rule + "Escalate=start: pager.service", 2, "no space"},
      {rule + "Escalate=start:pager.servcie", 2, "did you mean .service?"},
      {rule + "Escalate=start:../pager", 2, "no unit name"},
      {rule + "Budget=3/1", 2, "needs a unit"},
      {rule + "Budget=-1/1h", 2, "3/1h"},
      {rule + "DisruptiveAfterSec=-1", 2, "infinity"},
      {"[Rule PodStuckTerminating]\nActions=kill", 2, "through its cause"},
      {"[Exec]\nCommand=/bin/true", 1, "needs a name"},
      {"\n[Exec web]\nContainer=nginx", 2, "Command="},
      {"[Exec web]\nCommand=/bin/true", 1, "selects no container"},
      {"[Exec web]\nCommand=/bin/true\nTimeoutSec=0", 3, "cannot be 0"},
      {"[Exec web]\nCommand=sh -c 'true", 2, "closing '"},
      {"[Runtime contianerd]\nEnabled=no", 1, "did you mean containerd?"},
      {"[Runtime docker]\nEndpoint=tcp://localhost:2375", 2, "not a local socket"},
      {"[Runtime docker]\nEndpoint=unix://run/docker.sock", 2, "three slashes"},
      {"[Metrics]\nListen=9781", 2, "127.0.0.1:9781"},
      {"[Metrics]\nListen=:70000", 2, "65535"},
  };
  for (const auto& [text, line, advice] : cases) {
    EXPECT_THAT(refusal(text), AllOf(StartsWith(cat("p.conf:", line, ": ")), HasSubstr(advice))) << text;
  }
}

TEST(ExecSection, WhatCanNeverMatchOrRunIsRefusedWithTheRightSpelling) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"Label=app: web", "write Label=app=web"},
      {"Label=app = web", "write Label=app=web"},
      {"Label=app= web", "write Label=app=web"},
      {"Label=app==web", "write Label=app=web"},
      {"Label=app=\"web\"", "write Label=app=web"},
      {"Label={\"app\": \"web\"}", "write Label=app=web"},
      {"Label=app=~^web-.*$", "write Label=app=web-*"},
      {"Label=tier!=db", "nothing can be excluded"},
      {"Label=!canary", "nothing can be excluded"},
      {"Label=tier in (front, back)", "KEY=GLOB"},
      {"Label=app.kubernetes.io/*=web", "KEY=GLOB"},
      {"Label=tier=front,tier=back", "write Label=tier=front, and"},
      {"Pod=^web-.*$", "write Pod=web-*"},
      {"Pod=web-.*", "write Pod=web-*"},
      {"Pod=web|db", "write Pod=web db"},
      {"Pod=Web_1", "write Pod=web-1"},
      {"Pod=web-[0-9]", "only * and ?"},
      {"Pod=web-", "Pod=web-*"},
      {"Pod=shop/pod/web", "names or globs"},
      {"Pod=shop/web\nNamespace=default", "write Pod=web, or remove Namespace="},
      {"Namespace=.*", "write Namespace=*"},
      {"Namespace=!kube-system", "nothing can be excluded"},
      {"Namespace=shop/web", "names or globs"},
      {"Namespace=[\"shop\", \"bank\"]", "write Namespace=shop bank"},
      {"Container=/web", "write Container=web"},
      {"Container=containerd://0123456789ab", "write Container=0123456789ab"},
      {"Container=nginx:latest", "names or globs"},
      {"Command=[\"/bin/true\"]", "write Command=/bin/true,"},
      {"Command=[ \"/bin/true\" ]", "write Command=/bin/true,"},
      {"Command=[cat, /tmp/up]", "write Command=cat,"},
      {"Command=\"echo hello\"", "the quotes"},
      {"Command='/bin/cat /tmp/up'", "write Command=/bin/cat,"},
      {"Command=-/bin/true", "write Command=/bin/true,"},
      {"Command=CMD-SHELL true", "not a program"},
      {"Command=LANG=C date", "/bin/sh -c"},
      {"Command=$HOME/check", "/bin/sh -c"},
      {"Command=exit 0", "/bin/sh -c"},
      {"Command=login [withheld]", "as root"},
  };
  for (const auto& [line, advice] : cases) {
    const std::string rest = line.starts_with("Command") ? "\nPod=web" : "\nCommand=true";
    EXPECT_THAT(refusal("[Exec web]\n" + line + rest), AllOf(StartsWith("p.conf:2: "), HasSubstr(advice)))
        << line;
  }
  for (const char* line :
       {"Container=Shop_web_1 stack_web.* *", "Pod=kube-proxy-ip-10.* sh?p/*-0", "Label=a= b=c",
        "Label=app.kubernetes.io/name=web-* url=http://a:80/?b=c", "Label=v=1.* v=1.2"}) {
    EXPECT_EQ(refusal(cat("[Exec web]\nCommand=true\n", line)), "accepted") << line;
  }
  for (const char* command :
       {"[ -e /tmp/up ]", "'/opt/my app/check'", "./check --name=a,b", "env LANG=C date"}) {
    EXPECT_EQ(refusal(cat("[Exec web]\nPod=web\nCommand=", command)), "accepted") << command;
  }
}

TEST(ExecSection, NoErrorQuotesACommand) {
  for (const std::string& lines : std::vector<std::string>{
           "Command=login 'hunter2", "Command=[\"login\",\"hunter2\"]", "Command=\"login hunter2\"",
           "Command=KEY=hunter2 login", "Command: login hunter2", "Command login hunter2 --user=me",
           "Command=login\n  hunter2", "Command=login\n  hunter2==", "Command=\n[\"login\", \"hunter2\"]",
           "Command=login hunter2\x01", "PeriodSec=5 \\\nCommand=login hunter2",
           "[Exec db] Command=login hunter2", "Command=login hunter2\nCommand=true",
           "Command=login hunter2 " + std::string(5000, 'x')}) {
    EXPECT_THAT(refusal("[Exec web]\nPod=web\n" + lines),
                AllOf(StartsWith("p.conf:"), testing::Not(HasSubstr("hunter2"))));
  }
}

TEST(Syntax, SeveralMistakesAreReportedTogetherUpToALimit) {
  EXPECT_THAT(split(refusal("[Watchdog]\nMdoe=x\n[Nope]\nA=b\n[Check list]\nPeriodSec=soon"), "\n"),
              ElementsAre(StartsWith("p.conf:2:"), StartsWith("p.conf:3:"), StartsWith("p.conf:6:")));
  std::string flood = "[Watchdog]\n";
  for (int i = 0; i < 1000; ++i) flood += "A=b\n";
  EXPECT_EQ(split(refusal(flood), "\n").size(), 20);
}

TEST(Values, AnEmptyListClearsAndAUnitDefaultsToAService) {
  const Rule rule = accepted("[Rule RuntimeDown]\nActions=restart\nActions= # none\nEscalate=START:Pager")
                        .rule(reasons::RuntimeDown);
  EXPECT_TRUE(rule.actions.empty());
  EXPECT_THAT(rule.escalate, ElementsAre(Step{Action::start, "Pager.service"}));
}

TEST(Values, TimeSpansAreSystemds) {
  for (const auto& [text, span] : {std::pair<const char*, Duration>{"90", 90s},
                                   {"1min 30s", 90s},
                                   {"1m30", 90s},
                                   {"1.5 MIN", 90s},
                                   {".25s", 250ms},
                                   {"2 hours", 2h},
                                   {"1w1us", 168h + 1us},
                                   {"0", 0s},
                                   {"Infinity", forever}}) {
    EXPECT_EQ(parse_time_span(text).value_or(-1s), span) << text;
    EXPECT_EQ(parse_time_span(format_time_span(span)).value_or(-1s), span) << text;
  }
  for (const char* text :
       {"", "s", "1,5s", "1.2.3", "1.2.3s", "5 parsecs", "1e3", "101y", "99999999999999999999", "01:30"}) {
    EXPECT_FALSE(parse_time_span(text)) << text;
  }
}

TEST(Values, SizesArePowersOf1024) {
  constexpr Key size = number_key("Check list", "Size", KeyKind::bytes, 0, "");
  for (const char* text : {"1572864", "1536K", "1.5M", "1.5 MiB", "1.5mb"}) {
    EXPECT_EQ(parse_value(size, text).value_or({}).number, 1572864) << text;
  }
  for (const char* text : {"M", "-1K", "1X", "1Kx", "nan", "inf", "9999999999T"})
    EXPECT_FALSE(parse_value(size, text)) << text;
}

TEST(Values, ACommandKeepsItsHashesAndIsSplitWithoutAShell) {
  const std::vector<std::string> words{"sh", "-c", "echo \"a b\" # $HOME; \\d", "", "x\ty", "#", ";"};
  const Policy policy = accepted(R"([Exec web]
Container=web
Command=sh -c 'echo "a b" # $HOME; \d' "" x\ty # ;)");
  EXPECT_EQ(policy.sections.at("Exec web").at("Command").words, words);
  EXPECT_EQ(split_command_line(join_command_line(words)).value_or({}), words);
}

TEST(Show, ReadsBackAsTheSamePolicy) {
  const Policy policy = accepted(
      "[Watchdog]\nRebootSentinel=\"/run/a #b\"\n[Runtime containerd]\nEndpoint=/run/c.sock\n"
      "[Exec web]\nContainer=nginx*\nCommand=test -e '/a #b'\n[Rule CniHung]\nActions=kill\nBudget=1 / day");
  for (const Shown shown : {Shown::everything, Shown::changes}) {
    const Policy again = accepted(show_policy(policy, shown));
    EXPECT_EQ(values_of(again), values_of(policy));
    EXPECT_FALSE(again.rule(reasons::CniHung).allow_risky) << "this would opt in to kill under Kata";
  }
  EXPECT_THAT(show_policy(policy, Shown::everything),
              AllOf(testing::ContainsRegex("Budget=1/24h +# p.conf:10\n"),
                    testing::ContainsRegex("Mode=repair +# default\n"), HasSubstr("# p.conf:7\nCommand=")));
}

TEST(Schema, EveryKeyIsUniqueAndDescribedAndItsDefaultIsValid) {
  for (const SectionSchema& section : policy_schema()) {
    std::set<std::string> names;
    for (const Key& key : section.keys) {
      SCOPED_TRACE(cat("[", section.name, "] ", key.name));
      EXPECT_TRUE(names.insert(lower_case(key.name)).second);
      EXPECT_TRUE(key.help.ends_with('.'));
      const std::string written = format_value(key, Policy{}.get(key));
      const Result<Setting> read = parse_value(key, written);
      ASSERT_TRUE(read) << read.error().message;
      EXPECT_EQ(format_value(key, *read), written);
    }
  }
}

}  // namespace
}  // namespace watchdog
