#include <gmock/gmock.h>

#include "../sim/simulation.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/resources/history.h"
#include "checks/resources/reasons.h"
#include "checks/resources/requests.h"

namespace watchdog::resources {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::Pair;
using testing::UnorderedElementsAre;

const Waits throttled{.runnable = 100, .denied_cpu = 100, .throttled = true, .cpu_limit = "its quota is 1ms"};

// Stands in for the list check and the kubelet check.
class DaemonChecks : public Check {
 public:
  static inline CheckStatus list;
  static inline CheckStatus kubelet;
  static inline std::vector<Finding> findings;

  CheckInfo info() const override { return checks::list; }
  void advance(Context&) override {}
  void report(const Context&, Report& report) const override {
    report.checks.insert(report.checks.end(), {list, kubelet});
    report.findings.insert(report.findings.end(), findings.begin(), findings.end());
  }
  bool settled(const Context&) const override { return true; }

  static void add(Modules& modules) {
    list = {.check = checks::list, .runtime = "containerd"};
    kubelet = {.check = checks::kubelet};
    findings.clear();
    modules.checks.push_back(std::make_unique<DaemonChecks>());
  }
};

// A node with containerd, whose figures a test changes as it goes.
class Resources : public testing::Test {
 protected:
  void boot(const std::string& policy = "", bool once = false) {
    sim = std::make_unique<Simulation>(
        std::vector<Simulation::AddModule>{&add_resources_module, &DaemonChecks::add}, policy, once);
    sim->node().discovered = true;
    sim->node().runtimes = {{.name = "containerd",
                             .unit = "containerd.service",
                             .process = {42, 1},
                             .root_dir = "/var/lib/containerd",
                             .health = Health::answering}};
    sim->on<UsageRequest>([this](const auto&) { return measure(); });
    sim->on<ReservationsRequest>(
        [this](const auto&) -> Result<Reservations> { return Reservations{.reserved = reserved}; });
    sim->on<WaitsRequest>([this](const WaitsRequest& request) {
      sim->reply_after(500ms);
      return request.process.pid == 42 ? waits : Waits{};
    });
    sim->on<ConsumersRequest>([](const auto&) -> Result<std::vector<Holder>> {
      return std::vector<Holder>{{{.name = "backup.service"}, 1900}};
    });
    sim->on<DisksRequest>([this](const auto&) -> Result<Disks> { return Disks{{disk}}; });
    sim->on<AppendHistoryRequest>([this](const AppendHistoryRequest& request) -> Result<std::string> {
      if (store_is_full) return Error{ErrorKind::failed, "No space left on device"};
      append(history, request.entry, request.step);
      return std::string();
    });
  }

  void boot_with_kubelet(const Shares& reservation) {
    reserved = reservation;
    boot();
    sim->node().kubelet = Kubelet{.process = {43, 1}};
  }

  Result<Usage> measure() {
    kube_cpu += (sim->now() - measured_at) * use.kube.cpu / 1000;
    measured_at = sim->now();
    return Usage{.taken = sim->now(),
                 .groups = {{"/runtime.slice", true, {kube_cpu, use.kube.memory}},
                            {"/system.slice", false, {0s, use.system.memory + page_cache, 0, page_cache}}},
                 .daemons = {{.name = "containerd", .strained = strained, .threads = threads}},
                 .limits = limits,
                 .idle_cpu = (sim->now() - Time{}) * idle_cores};
  }

  void set_health(Health health) { sim->node().runtimes[0].health = health; }
  const std::map<std::string, std::string>& shortages() { return sim->node().shortages; }
  Finding finding() { return sim->report().findings.at(0); }
  Severity starvation_after(Duration time) {
    sim->run_for(time);
    std::vector<Finding> findings = sim->report().findings;
    std::erase_if(findings, [](const Finding& found) { return found.reason != reasons::DaemonStarved; });
    return findings.at(0).severity;
  }

  std::unique_ptr<Simulation> sim;
  Shares reserved;
  Shares use;
  Result<Waits> waits = Waits{};
  bool strained = false;
  std::int64_t page_cache = 0;
  int idle_cores = 0;
  std::int64_t threads = 10;
  std::vector<LimitUsage> limits;
  LimitUsage disk{LimitUsage::Kind::disk_bytes, "/var/lib/containerd", 10 * gib, 100 * gib, {"containerd"}};
  History history;
  bool store_is_full = false;
  Duration kube_cpu{};
  Time measured_at;
};

TEST_F(Resources, AHealthyNodeGetsNoThreadSamplingAndFewWrites) {
  boot();
  sim->run_for(2h);
  EXPECT_THAT(sim->reasons(), IsEmpty());
  EXPECT_EQ(sim->report().checks.at(0).verdict, Verdict::healthy);
  EXPECT_EQ(sim->count(WaitsRequest::kind), 0U);
  EXPECT_LE(sim->count(AppendHistoryRequest::kind), 12U);
  EXPECT_GT(length_of(history), 1h + 44min);
}

TEST_F(Resources, StarvationHoldsTheRestartUntilItEnds) {
  boot();
  sim->run_for(1min);
  waits = throttled;
  set_health(Health::failing);
  sim->run_for(3s);
  EXPECT_THAT(shortages(),
              ElementsAre(Pair("containerd", "containerd waits for CPU 100% of the time: its quota is 1ms")));
  EXPECT_EQ(finding().severity, Severity::warning);
  DaemonChecks::list.streak = 3;
  EXPECT_EQ(starvation_after(3s), Severity::critical);
  EXPECT_THAT(finding().cause, HasSubstr("top consumers: backup.service 1900m"));

  waits = Waits{};
  set_health(Health::answering);
  sim->run_for(2s);
  EXPECT_EQ(finding().severity, Severity::warning);
  sim->run_for(1min);
  EXPECT_THAT(shortages(), IsEmpty());
  EXPECT_EQ(sim->incidents().at(0).outcome, Outcome::cleared);
}

TEST_F(Resources, AStarvedStartIsCriticalOnlyPastItsAllowance) {
  boot();
  waits = throttled;
  set_health(Health::starting);
  EXPECT_EQ(starvation_after(1min), Severity::warning);
  EXPECT_THAT(shortages(), ElementsAre(Key("containerd")));
  EXPECT_THAT(sim->incidents(), IsEmpty());
  DaemonChecks::list.verdict = Verdict::unhealthy;
  EXPECT_EQ(starvation_after(3s), Severity::critical);
}

TEST_F(Resources, OneMissIsCriticalOnlyDuringAnOutageOrForCheck) {
  boot();
  waits = throttled;
  set_health(Health::failing);
  DaemonChecks::list.streak = 1;
  EXPECT_EQ(starvation_after(3s), Severity::warning);
  DaemonChecks::findings = {
      {.reason = reasons::RuntimeUnresponsive, .subject = "daemon", .runtime = "containerd"}};
  EXPECT_EQ(starvation_after(3s), Severity::critical);

  boot("", true);
  set_health(Health::failing);
  sim->run_until_settled();
  EXPECT_EQ(finding().severity, Severity::critical);
}

TEST_F(Resources, AStarvedKubeletIsCriticalOnlyOnceItsCheckHasFailed) {
  boot_with_kubelet({.kube = {.memory = gib}});
  sim->on<WaitsRequest>([](const auto&) -> Result<Waits> { return throttled; });
  DaemonChecks::kubelet.streak = 10;
  EXPECT_EQ(starvation_after(1min), Severity::warning);
  EXPECT_THAT(shortages(), ElementsAre(Key("kubelet")));
  DaemonChecks::kubelet.verdict = Verdict::healthy;
  DaemonChecks::findings = {{.reason = reasons::KubeletUnresponsive, .subject = "daemon"}};
  EXPECT_EQ(starvation_after(3s), Severity::critical);
}

TEST_F(Resources, TheRestartWaitsForTheFirstProbeAndNoLonger) {
  boot();
  sim->run_for(1min);
  sim->on<WaitsRequest>([this](const auto&) {
    sim->reply_after(1h);
    return waits;
  });
  set_health(Health::failing);
  sim->run_for(2s);
  EXPECT_THAT(shortages(), ElementsAre(Pair("containerd", "")));
  sim->run_for(5s);
  EXPECT_THAT(shortages(), IsEmpty());
}

TEST_F(Resources, TheRestartWaitsUntilSlowProbesHaveConfirmedAStarvation) {
  boot();
  sim->on<WaitsRequest>([this](const auto&) -> Result<Waits> {
    sim->reply_after(3s);
    return Waits{.runnable = 100, .denied_cpu = 100};
  });
  sim->run_for(1min);
  set_health(Health::failing);
  sim->run_for(2s);
  for (int second = 0; second < 15; ++second) {
    sim->run_for(1s);
    EXPECT_THAT(shortages(), ElementsAre(Key("containerd"))) << second;
  }
}

TEST_F(Resources, TheHoldDoesNotFlicker) {
  boot();
  waits = throttled;
  set_health(Health::failing);
  sim->run_for(3s);
  for (int second = 0; second < 120; ++second) {
    waits = second % 10 == 0  ? throttled
            : second % 2 == 0 ? Result<Waits>(Waits{})
                              : Error{ErrorKind::stuck, "late"};
    sim->run_for(1s);
    ASSERT_THAT(shortages(), ElementsAre(Pair("containerd", HasSubstr("waits for CPU")))) << second;
  }
  waits = Waits{.stopped = true};
  sim->run_for(2s);
  EXPECT_THAT(shortages(), IsEmpty());
}

TEST_F(Resources, ABusyNodeDoesNotHideAWedge) {
  const Waits deadlocked_beside_starved_shims{
      .throttled = true, .cpu_pressure = 99, .memory_pressure = 99, .io_pressure = 99};
  const Waits spinning{.millicores = 400, .runnable = 100, .cpu_pressure = 60};
  const Waits in_the_freezer{.blocked = 100, .cpu_pressure = 0, .memory_pressure = 0, .io_pressure = 0};
  const Waits stuck_on_an_idle_disk{
      .blocked = 100, .blocked_on_io = 100, .io_stands_still = true, .node_io_pressure = 0};
  for (const Waits& wedged : {Waits{.stopped = true}, deadlocked_beside_starved_shims, spinning,
                              in_the_freezer, stuck_on_an_idle_disk}) {
    boot();
    waits = wedged;
    set_health(Health::failing);
    sim->run_for(3s);
    EXPECT_THAT(shortages(), IsEmpty());
    EXPECT_THAT(sim->reasons(), IsEmpty());
  }
}

const Waits outweighed{.runnable = 100, .denied_cpu = 80};

TEST_F(Resources, BusyNeighboursExplainAFailureOnlyIfTheDaemonWaitsMostOfTheTime) {
  boot();
  set_health(Health::failing);
  DaemonChecks::list.streak = 3;
  int probes = 0;
  sim->on<WaitsRequest>(
      [&](const auto&) -> Result<Waits> { return probes++ % 4 == 0 ? outweighed : *waits; });
  EXPECT_EQ(starvation_after(1min), Severity::warning);
  EXPECT_THAT(shortages(), IsEmpty());
  EXPECT_THAT(sim->incidents(), IsEmpty());
  waits = outweighed;
  EXPECT_EQ(starvation_after(6s), Severity::critical);
  EXPECT_THAT(shortages(), ElementsAre(Key("containerd")));
}

TEST_F(Resources, BusyNeighboursDoNotExplainOneWedgedShim) {
  boot();
  Runtime& runtime = sim->node().runtimes[0];
  runtime.inventory.sandboxes = {{.id = "a", .ready = true}, {.id = "b", .ready = true}};
  runtime.stuck_shims = {{{900, 1}, "the shim of a"}};
  waits = outweighed;
  set_health(Health::failing);
  DaemonChecks::list.streak = 3;
  EXPECT_EQ(starvation_after(1min), Severity::warning);
  EXPECT_THAT(shortages(), IsEmpty());
}

TEST_F(Resources, BusyNeighboursDoNotExplainAStoppedDaemonBelow) {
  boot();
  sim->node().runtimes.push_back({.name = "below", .health = Health::stopped});
  sim->node().runtimes[0].depends_on = "below";
  waits = outweighed;
  set_health(Health::failing);
  DaemonChecks::list.streak = 3;
  EXPECT_EQ(starvation_after(1min), Severity::warning);
  EXPECT_THAT(shortages(), IsEmpty());
}

TEST_F(Resources, SpareCpuAndPageCacheExceedNoReservation) {
  boot_with_kubelet({.kube = {.cpu = 70}, .system = {.memory = gib}});
  use = {.kube = {.cpu = 200}, .system = {.memory = 500 * mib}};
  page_cache = 2 * gib;
  idle_cores = 1;
  sim->run_for(1h);
  EXPECT_THAT(sim->reasons(), IsEmpty());
}

TEST_F(Resources, UnreadableReservationsAreAGap) {
  boot_with_kubelet({});
  sim->on<ReservationsRequest>([](const auto&) -> Result<Reservations> {
    return Error{ErrorKind::denied, "denied"};
  });
  sim->run_for(5s);
  EXPECT_THAT(sim->report().gaps.at(0).message, HasSubstr("cannot read the kubelet's reservations"));
}

TEST_F(Resources, NamesTheResourceWithPsiAndWithout) {
  for (const auto& [seen, bottleneck] : std::vector<std::pair<Waits, std::string>>{
           {{.blocked = 100, .memory_pressure = 90, .io_pressure = 90}, "memory"},
           {{.blocked = 80, .blocked_on_io = 80, .thrashing = true}, "memory"},
           {{.blocked = 100, .memory_pressure = 0, .io_pressure = 90}, "I/O"},
           {{.blocked = 100, .blocked_on_io = 100}, "I/O"},
           {{.blocked = 100, .blocked_on_io = 100, .io_stands_still = true}, "I/O"},
           {{.blocked_on_io = 100, .io_stands_still = true, .node_io_pressure = 40, .io_pressure = 0}, "I/O"},
           {{.millicores = 100, .runnable = 100, .throttled = true}, "CPU"},
           {{.runnable = 100, .denied_cpu = 80}, "CPU"}}) {
    boot();
    waits = seen;
    set_health(Health::starting);
    sim->run_for(3s);
    EXPECT_THAT(finding().message, HasSubstr("waits for " + bottleneck));
  }
}

TEST_F(Resources, AnAnsweringDaemonGetsAWarningOnlyAfterAStreak) {
  boot("[Check resources]\nPeriodSec=10s");
  strained = true;
  waits = throttled;
  sim->run_for(15s);
  EXPECT_THAT(sim->reasons(), IsEmpty());
  sim->run_for(15s);
  EXPECT_EQ(finding().severity, Severity::warning);
}

TEST_F(Resources, DockerIsHeldWhileTheContainerdUnderItStarves) {
  boot();
  sim->node().runtimes.push_back(
      {.name = "docker", .process = {44, 1}, .depends_on = "containerd", .health = Health::failing});
  waits = throttled;
  set_health(Health::failing);
  sim->run_for(3s);
  EXPECT_THAT(shortages(), ElementsAre(Key("containerd"), Pair("docker", HasSubstr("containerd waits"))));
}

TEST_F(Resources, ADiskWarnsWithTheTimeLeftThenHoldsThenClears) {
  boot("[Check resources]\nPeriodSec=10s");
  for (disk.used = 80 * gib; disk.used < 95 * gib; disk.used += gib) sim->run_for(1min);
  EXPECT_EQ(finding().severity, Severity::warning);
  EXPECT_EQ(finding().path, "/var/lib/containerd");
  EXPECT_THAT(finding().message, testing::ContainsRegex("at the present rate that lasts [56]m"));
  EXPECT_THAT(shortages(), IsEmpty());

  disk.used = 100 * gib - mib;
  sim->run_for(15s);
  EXPECT_EQ(finding().severity, Severity::critical);
  EXPECT_THAT(shortages(), ElementsAre(Pair("containerd", HasSubstr("DiskFull"))));

  disk.used = 87 * gib;
  sim->run_for(15s);
  EXPECT_EQ(finding().severity, Severity::warning);
  disk.used = 84 * gib;
  sim->run_for(15s);
  EXPECT_THAT(sim->reasons(), IsEmpty());
}

TEST_F(Resources, ALowDiskIsSearchedLessAndLessOftenAndTheGrowingFileStaysNamed) {
  boot();
  sim->node().pods["uid"] = {"default/web"};
  std::int64_t log_size = gib;
  sim->on<HoldersRequest>([&log_size](const auto&) -> Result<Holders> {
    return Holders{.holders = {{{.name = "/var/lib/containerd"}, 20 * gib}},
                   .files = {{{.name = "/blob"}, 15 * gib}, {{.name = "/0.log", .pod_uid = "uid"}, log_size}},
                   .total = 30 * gib};
  });
  sim->run_for(10min);
  EXPECT_EQ(sim->count(HoldersRequest::kind), 0U);
  disk.used = 95 * gib;
  sim->run_for(1h);
  EXPECT_LE(sim->count(HoldersRequest::kind), 12U);
  EXPECT_EQ(
      finding().cause,
      "the largest file is /blob (15.0 GiB); the search accounts for only 30.0 GiB, so look elsewhere too");

  disk.used = disk.limit;
  log_size += 5 * gib;
  for (const Duration wait : {35s, 600s}) {
    sim->run_for(wait);
    EXPECT_THAT(finding().cause,
                HasSubstr("fastest-growing file is /0.log of pod default/web (5.0 GiB more"));
  }
}

TEST_F(Resources, ASearchThatBlocksDoesNotDelayTheFinding) {
  boot();
  disk.used = disk.limit;
  sim->on<HoldersRequest>([this](const auto&) -> Result<Holders> {
    sim->reply_after(1h);
    return Holders{};
  });
  sim->run_for(1s);
  EXPECT_EQ(finding().severity, Severity::critical);
}

TEST_F(Resources, AFullDiskHoldsNoRestartWhileRootHasRoom) {
  boot();
  disk.used = disk.limit;
  disk.kept_for_root = 5 * gib;
  sim->run_for(35s);
  EXPECT_EQ(finding().severity, Severity::critical);
  EXPECT_THAT(shortages(), IsEmpty());
  disk.kept_for_root = mib;
  sim->run_for(35s);
  EXPECT_THAT(shortages(), ElementsAre(Pair("containerd", HasSubstr("DiskFull"))));
}

TEST_F(Resources, AreSampledMoreOftenOnceARepairMayBeNear) {
  boot();
  DaemonChecks::list.verdict = DaemonChecks::kubelet.verdict = Verdict::healthy;
  const auto samples_in_a_minute = [this] {
    const std::size_t before = sim->count(UsageRequest::kind);
    sim->run_for(1min);
    return sim->count(UsageRequest::kind) - before;
  };
  sim->run_for(1min);
  EXPECT_LE(samples_in_a_minute(), 2U);
  sim->node().pods["uid"] = {"default/web", sim->now()};
  EXPECT_GE(samples_in_a_minute(), 6U);
}

TEST_F(Resources, AShortageThatCanNoLongerBeMeasuredExpires) {
  disk.used = disk.limit;
  limits = {{LimitUsage::Kind::cgroup_pids, "/system.slice", 500, 500, {"containerd"}}};
  boot();
  sim->run_for(5s);
  sim->on<DisksRequest>([](const auto&) -> Result<Disks> { return Error{ErrorKind::failed, "broken"}; });
  sim->on<UsageRequest>([](const auto&) -> Result<Usage> { return Error{ErrorKind::failed, "broken"}; });
  sim->run_for(90s);
  EXPECT_THAT(sim->reasons(), UnorderedElementsAre(reasons::DiskFull, reasons::PidsLow));
  sim->run_for(30s);
  EXPECT_THAT(sim->reasons(), IsEmpty());
  EXPECT_THAT(shortages(), IsEmpty());
  EXPECT_EQ(sim->report().checks.at(0).verdict, Verdict::unknown);
}

TEST_F(Resources, ADiskThatCannotBeReadIsUnknown) {
  boot();
  sim->on<DisksRequest>([](const auto&) -> Result<Disks> { return Error{ErrorKind::stuck, "blocked"}; });
  set_health(Health::failing);
  sim->run_for(3min);
  EXPECT_EQ(sim->report().checks.at(0).verdict, Verdict::unknown);
  EXPECT_EQ(sim->count(DisksRequest::kind), 2U);
  EXPECT_THAT(shortages(), IsEmpty());
}

TEST_F(Resources, ARestartIsNotHeldWhereItFreesWhatRanOut) {
  boot();
  set_health(Health::failing);
  waits = throttled;
  limits = {{LimitUsage::Kind::own_fds, "containerd", 1024, 1024, {"containerd"}}};
  sim->run_for(5s);
  EXPECT_THAT(sim->reasons(), UnorderedElementsAre(reasons::FdsLow, reasons::DaemonStarved));
  EXPECT_THAT(shortages(), IsEmpty());

  waits = Waits{.stopped = true};
  limits = {{LimitUsage::Kind::cgroup_pids, "/system.slice", 500, 500, {"containerd"}}};
  sim->run_for(5s);
  EXPECT_THAT(shortages(), ElementsAre(Pair("containerd", HasSubstr("PidsLow"))));
  threads = 450;
  sim->run_for(5s);
  EXPECT_THAT(shortages(), IsEmpty());
}

TEST_F(Resources, OnlyAKubeletCanLackAReservation) {
  boot();
  sim->run_for(1min);
  EXPECT_THAT(sim->reasons(), IsEmpty());
  boot_with_kubelet({});
  sim->run_for(1min);
  EXPECT_THAT(sim->reasons(), ElementsAre(reasons::ReservationMissing));
  EXPECT_EQ(sim->count(ReservationsRequest::kind), 1U);

  reserved.system.memory = gib;
  sim->node().kubelet = Kubelet{.process = {50, 2}};
  sim->run_for(2s);
  EXPECT_THAT(sim->reasons(), IsEmpty());
}

TEST_F(Resources, AReservationIsExceededAfterFifteenMinutesAndClearsLower) {
  boot_with_kubelet({.kube = {.memory = 1000 * mib}, .system = {.memory = 1000 * mib}});
  const auto hold_at = [this](std::int64_t mebibytes, Duration time) {
    use = {.kube = {.memory = mebibytes * mib}, .system = {.memory = 500 * mib}};
    sim->run_for(time);
    return sim->reasons();
  };
  EXPECT_THAT(hold_at(960, 14min), IsEmpty());
  EXPECT_THAT(hold_at(940, 1min), IsEmpty());
  EXPECT_THAT(hold_at(960, 14min), IsEmpty());
  EXPECT_THAT(hold_at(960, 2min), ElementsAre(reasons::ReservationExceeded));
  EXPECT_THAT(hold_at(920, 5min), ElementsAre(reasons::ReservationExceeded));
  EXPECT_THAT(hold_at(890, 1min), IsEmpty());
}

TEST_F(Resources, AQuietMomentDoesNotRestartTheCountForCpu) {
  boot_with_kubelet({.kube = {.cpu = 100}});
  for (int minute = 0; minute < 17; ++minute) {
    use.kube.cpu = 400;
    sim->run_for(50s);
    use.kube.cpu = 0;
    sim->run_for(10s);
  }
  EXPECT_THAT(finding().message, HasSubstr("of cpu, and kubeReserved sets aside 100m"));
}

TEST_F(Resources, ALoneSystemReservationCoversAllDaemonsAndALoneKubeReservationDoesNot) {
  boot_with_kubelet({.system = {.memory = gib}});
  use = {.kube = {.memory = 600 * mib}, .system = {.memory = 600 * mib}};
  sim->run_for(16min);
  EXPECT_THAT(finding().message,
              HasSubstr("the rest of the system use 1.2 GiB of memory, and systemReserved"));

  boot_with_kubelet({.kube = {.memory = gib}});
  sim->run_for(16min);
  EXPECT_THAT(sim->reasons(), IsEmpty());
}

TEST_F(Resources, ThePolicyStatesTheReservationOfADockerHostAndCheckTakesOneSample) {
  use = {.kube = {.memory = 200 * mib}, .system = {.memory = gib}};
  boot("[Check resources]\nReservedMemory=100M", true);
  EXPECT_LT(sim->run_until_settled(), 1s);
  EXPECT_THAT(finding().message, HasSubstr("use 200"));
  EXPECT_EQ(sim->count(AppendHistoryRequest::kind), 0U);
}

TEST_F(Resources, HistoryOutlastsAFullStoreAndIgnoresTheWallClock) {
  boot();
  store_is_full = true;
  use.kube.memory = gib;
  sim->run_for(1h);
  store_is_full = false;
  use.kube.memory = mib;
  sim->jump_wall_clock(-24h * 400);
  sim->run_for(1h);
  EXPECT_GT(length_of(history), 1h + 44min);
  EXPECT_LE(length_of(history), 2h);
  EXPECT_EQ(history.at(0).peak.kube.memory, gib);
}

}  // namespace
}  // namespace watchdog::resources
