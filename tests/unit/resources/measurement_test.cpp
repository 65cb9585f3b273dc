#include <gmock/gmock.h>

#include "checks/resources/probes/cgroups.h"
#include "checks/resources/probes/probes.h"
#include "checks/resources/usage.h"
#include "host/cgroup.h"
#include "host/file.h"
#include "kubelet/flags.h"
#include "kubelet/reservations.h"
#include "kubelet/reserve/render.h"
#include "scratch.h"

namespace watchdog::resources {
namespace {

using testing::Contains;
using testing::EndsWith;
using testing::HasSubstr;

HistoryEntry entry_of(Duration covers, const Amounts& kube) {
  return {.covers = covers, .pods = 100, .mean = {.kube = kube}, .peak = {.kube = kube}};
}

Measurements node_with(History history) {
  return {.capacity = {.total = {4000, 16 * gib, 100 * gib, 32768}}, .history = std::move(history)};
}

TEST(Cgroups, ReadsVersion1) {
  const Scratch root;
  root.write("cpuacct/a/cpuacct.usage", "2000000000\n");
  root.write("memory/a/memory.usage_in_bytes", "1000\n");
  root.write("memory/a/memory.stat", "inactive_file 1\ntotal_inactive_file 300\n");
  root.write("memory/a/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("memory/memory.usage_in_bytes", "1000\n");
  root.write("memory/memory.limit_in_bytes", "1024\n");
  root.write("cpu/a/cpu.cfs_quota_us", "1000\n");
  root.write("cpu/a/cpu.cfs_period_us", "1000000\n");
  root.write("cpu/a/cpu.stat", "nr_periods 9\nnr_throttled 4\n");
  root.write("cpu/a/b/cpu.cfs_quota_us", "-1\n");
  root.write("blkio/a/blkio.throttle.write_bps_device", "8:0 4096\n");
  const Cgroups cgroups(root.path());
  EXPECT_EQ(cgroups.cpu_time("/a"), 2s);
  EXPECT_EQ(cgroups.working_set("/a"), 700);
  EXPECT_EQ(cgroups.working_set("/unaccounted"), std::nullopt);
  EXPECT_FALSE(cgroups.pressure("/a", "cpu").has_value());
  EXPECT_THAT(find_cpu_limit(cgroups, "/a/b").description, HasSubstr("quota of /a is 1"));
  EXPECT_TRUE(find_cpu_limit(cgroups, "/a/b").reached);
  EXPECT_THAT(find_memory_limit(cgroups, "/a", "").description,
              HasSubstr("memory.limit_in_bytes of the root cgroup"));
  EXPECT_THAT(describe_io_limit(cgroups, "/a/b"), HasSubstr("8:0 4096"));
}

TEST(Cgroups, ReadsVersion2) {
  const Scratch root;
  root.write("cgroup.controllers", "cpu memory\n");
  root.write("a/cpu.stat", "usage_usec 1500\nnr_throttled 0\n");
  root.write("a/cpu.max", "max 100000\n");
  root.write("a/cpu.weight", "1\n");
  root.write("a/memory.current", "1000\n");
  root.write("a/memory.stat", "active_file 9\ninactive_file 100\n");
  root.write("a/memory.max", "max\n");
  root.write("a/memory.high", "512\n");
  root.write("a/io.stat", "8:0 rbytes=1 wbytes=2 rios=9\n8:16 rbytes=4 wbytes=0\n");
  root.write("a/io.pressure", "some avg10=61.50 avg60=1.00 avg300=0.00 total=77\nfull avg10=2.00 total=5\n");
  const Cgroups cgroups(root.path());
  EXPECT_EQ(cgroups.cpu_time("/a"), 1500us);
  EXPECT_EQ(cgroups.working_set("/a"), 900);
  EXPECT_EQ(cgroups.io_bytes("/a"), 7);
  EXPECT_EQ(cgroups.pressure("/a", "io").value_or(Pressure{}).recent_percent, 61);
  EXPECT_EQ(cgroups.pressure("/a", "io").value_or(Pressure{}).total_microseconds, 77);
  EXPECT_THAT(find_cpu_limit(cgroups, "/a").description, HasSubstr("cpu.weight is 1"));
  EXPECT_THAT(find_memory_limit(cgroups, "/a", "").description, HasSubstr("memory.high of /a is 512 B"));
  EXPECT_TRUE(find_memory_limit(cgroups, "/b", "MemTotal: 1000 kB\nMemAvailable: 20 kB\n").reached);
}

TEST(Cgroups, KnowsBothDriversNames) {
  const std::string uid = "0a1b2c3d-0000-4000-8000-123456789abc";
  EXPECT_EQ(pod_of_cgroup("/kubepods/burstable/pod" + uid), uid);
  EXPECT_EQ(pod_of_cgroup("/kubepods.slice/kubepods-pod0a1b2c3d_0000_4000_8000_123456789abc.slice"), uid);
  EXPECT_EQ(pod_of_cgroup("/kubepods.slice/kubepods-burstable.slice"), "");
  const std::string id(64, 'a');
  EXPECT_EQ(container_of_cgroup("/docker/" + id), id);
  EXPECT_EQ(container_of_cgroup("/system.slice/docker-" + id + ".scope"), id);
}

TEST(Usage, CountsNestedCgroupsOnce) {
  const Usage earlier{.taken = Time{10s},
                      .groups = {{"/system.slice/a", true, {1s}}, {"/system.slice", false, {5s}}}};
  const Usage later{.taken = Time{20s},
                    .groups = {{"/system.slice/a", true, {2s, 10}},
                               {"/system.slice", false, {8s, 100}},
                               {"/system.slice/ab", false, {9s, 30}},
                               {"/runtime.slice", true, {9s, 7}},
                               {"/runtime.slice/kubelet.service", true, {9s, 5}}}};
  EXPECT_EQ(use_between(earlier, later), (Shares{.kube = {100, 17}, .system = {200, 90}}));
}

TEST(Disks, LeaveOutOnlyTheFolderThatFails) {
  const Folder bad{"/" + std::string(300, 'x'), "docker"};
  const Result<Disks> disks = measure_disks({{bad, {testing::TempDir(), "containerd"}}}, Deadline(60s));
  ASSERT_TRUE(disks);
  EXPECT_THAT(disks->limits.at(0).daemons, testing::ElementsAre("containerd"));
  EXPECT_THAT(disks->problem, HasSubstr(bad.path));
  EXPECT_FALSE(measure_disks({{bad}}, Deadline(60s)));
}

TEST(History, KeepsAWeekInBoundedSpace) {
  History history;
  for (int i = 0; i < 3 * 24 * 30; ++i) append(history, entry_of(20min, {i, gib}), 15min);
  EXPECT_EQ(length_of(history), history_length);
  EXPECT_EQ(history.back().peak.kube.cpu, 3 * 24 * 30 - 1);
  const Result<History> read = parse_history(format_history(history));
  ASSERT_TRUE(read);
  EXPECT_EQ(format_history(*read), format_history(history));

  for (int i = 0; i < 2000; ++i) append(history, entry_of(1s, {}), 1s);
  EXPECT_EQ(history.size(), max_history_entries);
}

TEST(History, ShortRunsShareAnEntry) {
  History history;
  append(history, entry_of(1min, {400}), 15min);
  append(history, entry_of(3min, {0}), 15min);
  ASSERT_EQ(history.size(), 1U);
  EXPECT_EQ(history[0].mean.kube.cpu, 100);
  EXPECT_EQ(history[0].peak.kube.cpu, 400);
}

TEST(History, ATornFileIsSetAside) {
  const std::string whole = format_history({entry_of(1h, {1, 2, 3, 4})});
  for (std::size_t size = 0; size + 1 < whole.size(); ++size)
    EXPECT_FALSE(parse_history(whole.substr(0, size))) << size;

  const Scratch state;
  state.write("usage-history", whole.substr(0, 60));
  EXPECT_THAT(append_history(state.path(), {entry_of(1min, {}), 15min}).value_or(""), HasSubstr("cut short"));
  EXPECT_EQ(length_of(read_history(state.path()).value_or({})), 1min);
  EXPECT_EQ(list_folder(state.path())->size(), 2U);
}

TEST(Formulas, MatchTheProvidersTables) {
  const auto at = [](std::int64_t cores, std::int64_t memory) {
    return provider_formulas({cores * 1000, memory}, 29);
  };
  EXPECT_EQ(at(2, 8 * gib)[0].kube, (Amounts{70, 574 * mib, gib}));
  EXPECT_EQ(at(16, 8 * gib)[0].kube.cpu, 110);
  EXPECT_EQ(at(4, 16 * gib)[1].kube.memory, 26 * gib / 10);
  EXPECT_EQ(at(1, gib - 1)[1].kube.memory, 255 * mib);
  EXPECT_EQ(at(4, 16 * gib)[2].kube, (Amounts{140, 630'000'000}));
  EXPECT_EQ(at(64, gib)[2].kube, (Amounts{740, gib / 4}));
}

TEST(Advice, CoversThePeakOfMemoryButNotARareBurstOfCpu) {
  History history(99, entry_of(1h, {200, 400 * mib}));
  history.push_back(entry_of(1h, {3000, 800 * mib}));
  const Advice advice = advise(node_with(history));
  EXPECT_EQ(advice.typical.kube, (Amounts{200, 400 * mib}));
  EXPECT_EQ(advice.peak.kube, (Amounts{3000, 800 * mib}));
  EXPECT_EQ(advice.recommended.value().kube, (Amounts{250, 1008 * mib, gib}));
  EXPECT_THAT(advice.warnings, testing::IsEmpty());
}

HistoryEntry with_pods(Duration covers, std::int64_t pods) {
  HistoryEntry entry = entry_of(covers, {20 + 2 * pods, (64 + 5 * pods) * mib});
  entry.pods = pods;
  return entry;
}

TEST(Advice, ProjectsToMaxPodsFromTheCostOfAPod) {
  Measurements node = node_with({with_pods(1h, 1), with_pods(15min, 25)});
  node.reservations.max_pods = 58;
  const Advice advice = advise(node);
  EXPECT_EQ(advice.per_pod, (Amounts{2, 5 * mib}));
  EXPECT_EQ(advice.recommended.value().kube, (Amounts{170, 448 * mib, gib}));
  EXPECT_THAT(render_text(node, advice, true), HasSubstr("projected to 58 pods"));
}

TEST(Advice, GivesNothingToPasteFromTooLittleHistory) {
  for (const auto& [history, missing] : std::vector<std::pair<History, std::string>>{
           {{with_pods(2min, 1), with_pods(2min, 25)}, "the history covers 4m"},
           {{with_pods(24h, 1), with_pods(24h, 5)}, "run 11 or more"}}) {
    const Measurements node = node_with(history);
    const Advice advice = advise(node);
    EXPECT_THAT(advice.missing, testing::ElementsAre(HasSubstr(missing)));
    const std::string output = render_text(node, advice, true) + render_json(node, advice).dump(2);
    for (const char* value : {"kubeReserved", "--kube-reserved", "\"recommended\""}) {
      EXPECT_THAT(output, testing::Not(HasSubstr(value)));
    }
  }
}

TEST(Advice, DoesNotTakeAPodToBeFreeAfterThePullsOfANewNode) {
  Measurements node = node_with({with_pods(15min, 1), with_pods(1h, 25)});
  node.history[0].peak.kube.memory = gib;
  const Advice advice = advise(node);
  EXPECT_THAT(advice.missing, testing::ElementsAre(HasSubstr("the cost of a pod is unknown")));
  EXPECT_FALSE(advice.per_pod || advice.recommended);

  node.reservations.max_pods = 30;
  EXPECT_EQ(advise(node).recommended.value().kube.memory, 1280 * mib);
}

TEST(Advice, DoesNotMeasureTheCostOfAPodFromOneMoment) {
  Measurements node = node_with({with_pods(1h, 3)});
  node.now = with_pods(1s, 13);
  const Advice advice = advise(node);
  EXPECT_THAT(advice.missing, testing::ElementsAre(HasSubstr("too narrow a range")));
  EXPECT_FALSE(advice.per_pod || advice.recommended);
}

TEST(Advice, SaysWhereItIsWeak) {
  Measurements node = node_with({entry_of(1h, {100, 15 * gib})});
  node.reservations.overriding_flags = {"--kube-reserved"};
  const Advice advice = advise(node);
  EXPECT_LT(advice.recommended.value().kube.memory, 7 * gib);
  for (const char* warning : {"too small", "less than a day", "started without --kube-reserved"}) {
    EXPECT_THAT(advice.warnings, Contains(HasSubstr(warning)));
  }
  EXPECT_EQ(advise(node_with({})).recommended.value().kube, (Amounts{80, 1465 * mib, gib}));
}

TEST(Advice, LowersAReservationOnlyAfterADay) {
  Measurements node = node_with({entry_of(23h, {100, 400 * mib})});
  node.reservations.reserved.kube.memory = 2 * gib;
  EXPECT_EQ(advise(node).recommended.value().kube.memory, 2 * gib);
  node.history.push_back(entry_of(1h, {}));
  EXPECT_EQ(advise(node).recommended.value().kube.memory, 512 * mib);
}

TEST(Advice, TheDropInAndTheFlagsReadBackAsRecommended) {
  Measurements node = node_with({entry_of(1h, {333, 777 * mib, 3 * gib, 900})});
  node.reservations.reserved.kube.pids = 1000;
  const Advice advice = advise(node);
  const Scratch scratch;
  scratch.write("90.conf", format_drop_in(advice.recommended.value()));
  EXPECT_EQ(read_reservations({"--config-dir", scratch.path()}, "")->reserved, advice.recommended);
  EXPECT_EQ(read_reservations(*split_arguments(format_flags(advice.recommended.value())), "")->reserved,
            advice.recommended);
  EXPECT_EQ(advice.recommended.value().kube.pids, 1200);
  EXPECT_THAT(render_text(node, advice, true), EndsWith(format_flags(advice.recommended.value()) + "\n"));
}

TEST(Advice, AllocatableLeavesOutEvictionAndHugePages) {
  Measurements node = node_with({});
  node.capacity.huge_pages = gib;
  node.reservations.eviction_hard = {{"memory.available", "1Gi"}, {"nodefs.available", "25%"}};
  EXPECT_EQ(allocatable(node, {{100, gib, gib}, {200, gib, gib}}),
            (Amounts{3700, 12 * gib, 73 * gib, 32768}));
}

TEST(Plot, GivesEachBarTheSameTime) {
  const History history{entry_of(1h, {0}), entry_of(2h, {300}), entry_of(1h, {700})};
  EXPECT_EQ(plot(history, all_figures()[0], 4, true), "▁▄▄█");
  EXPECT_EQ(plot(history, all_figures()[0], 2, false), "=#");
}

}  // namespace
}  // namespace watchdog::resources
