#include <set>

#include "checks/network/reasons.h"
#include "node.h"

namespace watchdog::pods {
namespace {

struct LeaseTest : testing::Test {
  LeaseTest() { node.run_for(2min); }

  KubeletNode node;
};

TEST_F(LeaseTest, IsReadOnceAMinuteAndNeverWrittenWhileItIsRenewed) {
  const std::size_t units = node.count(UnitProbe::kind);
  node.run_for(1h);
  EXPECT_LE(node.count(LeaseProbe::kind), 66);
  EXPECT_LE(node.count(CertificateProbe::kind), 8);
  EXPECT_EQ(node.count(UnitProbe::kind), units);
  EXPECT_EQ(node.count(HistoryProbe::kind), 0);
  EXPECT_EQ(node.real_writes, 0);
}

TEST_F(LeaseTest, IsNotWrittenWhileASlowKubeletMayYetRenewIt) {
  node.disconnect();
  node.run_for(25s);
  node.set_policy("");  // So that it is read now.
  node.run_for(33s);
  EXPECT_EQ(node.real_writes, 0);
  node.run_for(30s);
  EXPECT_GT(node.real_writes, 0);
  EXPECT_THAT(node.reasons(), IsEmpty()) << "a dry run is no proof";
}

TEST_F(LeaseTest, IsNotWrittenWhileTheKubeletIsFrozen) {
  node.set_policy("[Rule KubeletUnresponsive]\nActions=dump\n");
  node.disconnect();
  node.healthz_delay = forever;
  node.run_for(10min);
  EXPECT_EQ(node.real_writes, 0);
}

TEST_F(LeaseTest, OfAKubeletBehindAProxyGetsNoRestart) {
  node.proxied = true;
  node.disconnect();
  node.run_for(10min);
  EXPECT_THAT(node.found(reasons::KubeletDisconnected).at(0).cause, HasSubstr("HTTPS_PROXY"));
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(LeaseTest, ThatGoesStaleGetsOneRestartAndIsItsProof) {
  node.disconnect();
  node.run_for(59s);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.run_for(80s);
  EXPECT_THAT(node.records(), ElementsAre("dump:done", "restart:done"));
  node.run_for(30s);
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::recovered);
  EXPECT_THAT(node.incidents().at(0).proof, HasSubstr("renews its Lease"));

  node.disconnect();
  node.run_for(4min);
  EXPECT_THAT(node.repairs(), ElementsAre("restart", "restart"));
}

TEST_F(LeaseTest, ThatARestartDoesNotRenewGetsNoSecondOneWhateverHappens) {
  node.restart_helps = false;
  node.disconnect();
  node.run_for(5min);
  EXPECT_TRUE(node.escalated(reasons::KubeletDisconnected));
  node.restart_watchdog();
  node.run_for(3min);
  node.api_up = false;
  node.run_for(11min);
  node.api_up = true;
  node.run_for(8min);
  EXPECT_THAT(node.incidents(), SizeIs(2));
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
  EXPECT_EQ(node.condition("KubeletUnhealthy"), "False");
}

TEST(Lease, NodesRestartAtDifferentMoments) {
  std::set<Duration> waits;
  for (int index = 0; index < 8; ++index) {
    KubeletNode node;
    node.name = cat("node-", index);
    node.run_for(10s);
    node.disconnect();
    node.run_for(3min);
    waits.insert(node.restarted_at - node.incidents().at(0).opened_at);
  }
  EXPECT_GE(waits.size(), 5);
  EXPECT_LE(*waits.rbegin(), 32s);
}

TEST(Lease, NoOutageRaisesAnythingNorDoTheMinutesAfterIt) {
  const std::vector<std::function<void(KubeletNode&, bool)>> outages{
      [](KubeletNode& node, bool on) { node.api_up = !on; },
      [](KubeletNode& node, bool on) { node.stores_writes = !on; },
      [](KubeletNode& node, bool on) { node.api_delay = on ? 8s : 0s; }};
  for (const auto& outage : outages) {
    KubeletNode node;
    node.run_for(1min);
    node.disconnect();
    outage(node, true);
    node.run_for(50s);
    node.set_ready("Unknown", "Kubelet stopped posting node status.");
    node.run_for(5min);
    outage(node, false);
    node.run_for(4min);
    EXPECT_THAT(node.incidents(), IsEmpty());
    node.run_for(3min);
    EXPECT_THAT(node.repairs(), ElementsAre("restart"));
  }
}

TEST_F(LeaseTest, IsNotBlamedWhileTheServerFailsNowAndThen) {
  node.disconnect();
  for (int round = 0; round < 60; ++round) {
    node.stores_writes = round % 2 == 1;
    node.run_for(23s);
  }
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST_F(LeaseTest, IsJudgedByWhetherItMovesWhenTheClockJumps) {
  for (const Duration jump : {Duration(3h), Duration(-6h)}) {
    node.disconnect();
    node.jump_wall_clock(jump);
    node.set_policy("");  // So that it is read before the next renewal.
    node.run_for(9s);
    node.last_renewal.reset();
    node.run_for(5min);
  }
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.disconnect();
  node.jump_wall_clock(-3h);
  node.run_for(4min);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
}

TEST_F(LeaseTest, ThatIsRenewedSeldomIsNotStale) {
  node.lease_duration = 10min;
  node.run_for(15min);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST_F(LeaseTest, OfAFrozenKubeletIsNoSecondFinding) {
  node.set_policy("[Watchdog]\nMode=observe\n");
  node.disconnect();
  node.healthz_delay = forever;
  node.run_for(10min);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::KubeletUnresponsive));
  node.healthz_delay = 0s;
  node.run_for(20s);
  EXPECT_THAT(node.incidents(), SizeIs(1));
  EXPECT_EQ(node.real_writes, 0);
}

TEST(Lease, TheRestartIsHeldWithoutAWriteWithTheKubeletsCredentials) {
  for (const char* key : {"Access=read", "Kubeconfig=/other"}) {
    KubeletNode node(cat("[Kubernetes]\n", key, "\n"));
    node.disconnect();
    node.run_for(4min);
    EXPECT_THAT(node.records(), Contains("restart:held"));
    EXPECT_THAT(node.repairs(), IsEmpty());
  }
}

TEST(Lease, CheckFindsItStaleAndWritesNothing) {
  for (const Duration uptime : {Duration(1h), Duration(5s)}) {
    KubeletNode node("", true);
    node.started = node.now() - uptime;
    node.last_renewal = node.wall() - 2min;
    EXPECT_LT(node.run_until_settled(), 1s);
    EXPECT_THAT(node.found(reasons::KubeletDisconnected), SizeIs(uptime == 1h ? 1 : 0));
    EXPECT_EQ(node.real_writes, 0);
  }
}

TEST(NotReady, IsRaisedAfterTwoMinutesWithTheKubeletsWords) {
  KubeletNode node;
  node.set_ready("False", "CSINode is not yet initialized");
  node.run_for(115s);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.run_for(15s);
  EXPECT_THAT(node.found(reasons::NodeNotReady).at(0).cause, HasSubstr("CSINode"));
  node.set_ready("True");
  node.run_for(15s);
  EXPECT_THAT(node.reasons(), IsEmpty());
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST(NotReady, IsLeftToWhatExplainsItAlsoJustAfterThatHasEnded) {
  for (const Reason& reason : {reasons::NetworkNotReady, reasons::RuntimeDown, reasons::DaemonStarved}) {
    KubeletNode node;
    node.set_ready("False");
    node.raise(reason).severity = reason == reasons::NetworkNotReady ? Severity::warning : Severity::critical;
    node.run_for(5min);
    node.findings.clear();
    node.run_for(1min);
    for (const Incident& incident : node.incidents())
      EXPECT_NE(incident.diagnosis.reason, reasons::NodeNotReady);
  }
}

TEST(NotReady, CheckGoesByTheConditionsOwnTime) {
  for (const Duration age : {Duration(1min), Duration(3min)}) {
    KubeletNode node("", true);
    node.api_node.conditions[0] = {"Ready", "False", "", "", node.wall() - age};
    node.run_until_settled();
    EXPECT_THAT(node.reasons(), SizeIs(age > 2min ? 1 : 0));
  }
}

TEST(Certificate, IsSeldomReadWhileTheLeaseIsRenewedWhateverElseIsWrong) {
  KubeletNode node;
  node.raise(reasons::NetworkNotReady);
  node.run_for(1h);
  EXPECT_LE(node.count(CertificateProbe::kind), 8);
}

TEST(Certificate, ThatCannotBeReadIsStillExpired) {
  KubeletNode node;
  node.certificate = {node.wall() - 10h, node.wall() - 1h};
  node.run_for(1min);
  node.on<CertificateProbe>([](const auto&) -> Result<Validity> {
    return Error{ErrorKind::timeout, "late"};
  });
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::KubeletCertificateExpired));
}

TEST(Certificate, IsAWarningWhenOverdueAndEscalatesOnceExpired) {
  KubeletNode node;
  node.certificate = {node.wall() - 8h - 30min, node.wall() + 90min};
  node.run_for(25min);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.run_for(20min);
  EXPECT_EQ(node.found(reasons::KubeletCertificateExpired).at(0).severity, Severity::warning);
  node.run_for(46min);
  node.api_up = false;
  node.crash(70);
  EXPECT_THAT(node.incidents(), SizeIs(1));
  EXPECT_TRUE(node.escalated(reasons::KubeletCertificateExpired));
  EXPECT_THAT(node.repairs(), IsEmpty());

  node.certificate = {node.wall(), node.wall() + 10h};
  node.run_for(15s);
  EXPECT_THAT(node.found(reasons::KubeletCertificateExpired), IsEmpty());
}

}  // namespace
}  // namespace watchdog::pods
