// Writing a default down never changes what the watchdog does.
#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <set>

#include "../service/fake_node.h"
#include "base/text.h"
#include "checks/exec/requests.h"
#include "checks/tasks/reasons.h"
#include "host/file.h"
#include "policy/load.h"
#include "policy/schema.h"
#include "policy/show.h"

namespace watchdog {
namespace {

using Trace = std::vector<std::string>;

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t limit) { return random_() % limit; }
  Duration up_to(std::size_t seconds) { return 1s * static_cast<int>(1 + below(seconds)); }
  std::string one_of(std::string_view choices) {
    const std::vector<std::string_view> all = split(choices, "|");
    return std::string(all[below(all.size())]);
  }

 private:
  std::mt19937 random_;
};

// Sets about one key in four. Text is left alone, since random paths and names would only turn checks off.
std::string random_policy(Dice dice) {
  std::string text;
  for (const SectionSchema& section : policy_schema()) {
    const std::string header = cat("[", section.name, section.takes_instance() ? " containerd" : "", "]\n");
    const std::string required = section.name == "Exec" ? "Container=*\nCommand=sh -c 'test -e \"/a #b\"'\n"
                                 : section.name == "Alert" ? "Command=/bin/true\n"
                                                           : "";
    text += header + required;
    for (const Key& key : section.keys) {
      if (dice.below(4) != 0 || key.name == "Enabled") continue;
      const std::string line =
          cat(key.name, "=",
              key.kind == KeyKind::choice   ? std::string(split(key.choices)[dice.below(3) / 2])
              : key.kind == KeyKind::flag   ? dice.one_of("yes|no")
              : key.kind == KeyKind::budget ? dice.one_of("0/1h|1/5min|5/1h")
              : key.kind == KeyKind::steps
                  ? dice.one_of(" |dump|kill|remove|unmount kill|restart|start:pager reboot")
              : key.kind == KeyKind::duration ? dice.one_of("3|7.5s|20s|1min 10s|infinity")
              : key.kind == KeyKind::count    ? dice.one_of("1|2|5")
                                              : "?",
              "\n");
      if (key.kind != KeyKind::text && !key.name.starts_with("Command") && key.kind != KeyKind::words &&
          parse_policy(header + required + line, "line.conf")) {
        text += line;
      }
    }
  }
  return text;
}

// Each reason that has a narrow repair comes and goes, and every other time its repairs are risky.
void add_narrow_faults(Modules& modules) {
  class NarrowFaults final : public Check {
    CheckInfo info() const override { return checks::tasks; }
    void advance(Context&) override {}
    bool settled(const Context&) const override { return true; }
    void report(const Context& context, Report& report) const override {
      for (const std::string& fault : context.node.suspects) {
        const std::vector<std::string_view> words = split(fault);
        const std::optional<Reason> reason = Reason::named(words[0]);
        if (!reason) continue;
        Finding finding = make_finding(*reason, fault, "it is wedged", "repair it");
        for (const std::string_view repair : split(reason->repairs)) {
          finding.proposals.push_back({.action = parse_step(repair).value().action,
                                       .job = {.kind = std::string(repair), .target = fault, .timeout = 5s},
                                       .risky = words[1] == "risky"});
        }
        report.findings.push_back(std::move(finding));
      }
    }
  };
  modules.checks.push_back(std::make_unique<NarrowFaults>());
}

void add_to(Trace& trace, const Simulation& node) {
  for (const Simulation::Started& started : node.jobs()) {
    trace.push_back(
        cat(started.time.time_since_epoch().count(), " ", started.job.kind, " ", started.job.target));
  }
  for (const std::string& record : node.records()) trace.push_back(record);
  for (const CheckStatus& status : node.report().checks) trace.push_back(status.detail);
  for (const Finding& finding : node.report().findings) trace.push_back(finding.message);
}

void play_daemon_faults(const std::string& policy, Dice& dice, Trace& trace) {
  FakeNode node(policy);
  for (int event = 0; event < 5; ++event) {
    FakeDaemon& daemon = dice.below(2) == 0 ? node.containerd : node.docker;
    const std::size_t fault = dice.below(4);
    if (fault == 0) node.freeze(daemon);
    if (fault == 1) node.crash(daemon);
    if (fault >= 2) daemon.connect_error = Error{ErrorKind::not_found, "no such socket"};
    node.run_for(dice.up_to(90));
  }
  add_to(trace, node);
}

void play_narrow_faults(const std::string& policy, Dice& dice, Trace& trace) {
  Simulation node({add_narrow_faults, add_exec_module}, policy);
  node.node().discovered = true;
  node.node().runtimes.push_back(
      {.name = "containerd", .health = Health::answering, .listed_at = node.now()});
  node.node().runtimes[0].inventory.containers.push_back(
      {.id = "a", .name = "web", .state = ContainerState::running});
  Duration command_takes{};
  node.on<exec::RunRequest>([&](const exec::RunRequest& request) -> Result<exec::RunResult> {
    node.reply_after(std::min(command_takes, request.timeout));
    return exec::RunResult{.ending = command_takes > request.timeout ? exec::Ending::timed_out
                                                                     : exec::Ending::passed};
  });
  for (int event = 0; event < 5; ++event) {
    command_takes = dice.up_to(15);
    node.node().suspects = {
        cat(dice.one_of("MountBusy|MountBusy|CniHung|ShimUnresponsive|GhostContainer|LeakedShim"),
            dice.one_of(" risky| safe"))};
    node.run_for(dice.up_to(90));
    add_to(trace, node);
  }
}

// Every probe and action with its time, and all that was said, on one random timeline.
Trace decisions(const std::string& policy, unsigned seed) {
  Dice dice(seed);
  Trace trace;
  play_daemon_faults(policy, dice, trace);
  play_narrow_faults(policy, dice, trace);
  return trace;
}

void expect_same_decisions(const std::string& policy, const std::string& written_out, unsigned seed,
                           Trace& all) {
  const Trace expected = decisions(policy, seed);
  const Trace actual = decisions(written_out, seed);
  const auto [wanted, got] = std::ranges::mismatch(expected, actual);
  EXPECT_EQ(got == actual.end() ? "the end" : *got, wanted == expected.end() ? "the end" : *wanted)
      << "seed " << seed;
  all.insert(all.end(), expected.begin(), expected.end());
}

// Otherwise the timelines would prove nothing.
const auto repairs_and_refusals =
    testing::IsSupersetOf({"restart:done", "unmount:done", "unmount:observed", "kill:done"});

TEST(Defaults, TheSavedOutputOfShowDecidesTheSame) {
  Trace all;
  for (unsigned seed = 1; seed <= 20; ++seed) {
    const std::string text = seed <= 4 ? "" : random_policy(Dice(seed));
    const Result<Policy> policy = parse_policy(text, "random.conf");
    ASSERT_TRUE(policy) << policy.error().message;
    const std::string shown = show_policy(*policy, Shown::everything);
    for (const std::string_view line : split(shown, "\n")) {
      ASSERT_TRUE(!line.starts_with('#') || line.starts_with("# ")) << "a key is commented out: " << line;
    }
    expect_same_decisions(text, shown, seed, all);
  }
  EXPECT_THAT(std::set<std::string>(all.begin(), all.end()), repairs_and_refusals);
}

TEST(Defaults, TheShippedFileWithEveryDefaultUncommentedDecidesTheSame) {
  const Result<std::string> shipped = read_file("config/policy.conf");
  ASSERT_TRUE(shipped);
  std::string uncommented;
  for (std::string_view line : split(*shipped, "\n")) {
    if (line.size() > 1 && line[0] == '#' && line[1] != ' ') line.remove_prefix(1);
    uncommented += line.ends_with(" NAME]") ? cat(split(line)[0], " containerd]\n") : cat(line, "\n");
  }
  ASSERT_THAT(uncommented, testing::HasSubstr("\nActions=unmount\n"));

  const std::string canary =
      "[Exec containerd]\nContainer=*\nCommand=true\n[Alert containerd]\nCommand=true\n";
  Trace all;
  for (unsigned seed = 1; seed <= 10; ++seed) expect_same_decisions(canary, uncommented + canary, seed, all);
  EXPECT_THAT(std::set<std::string>(all.begin(), all.end()), repairs_and_refusals);
}

}  // namespace
}  // namespace watchdog
