#include "../pods/cluster.h"
#include "checks/kubelet/reasons.h"
#include "checks/network/reasons.h"
#include "checks/network/requests.h"

namespace watchdog::pods {
namespace {

struct NetworkNode : Simulation {
  explicit NetworkNode(bool once = false) : Simulation({Neighbours::add, add_network_module}, "", once) {
    Neighbours::findings.clear();
    Neighbours::view = {.runtimes = {{.name = "containerd",
                                      .unit = "containerd.service",
                                      .own_main_process = true,
                                      .health = Health::answering,
                                      .network_problem = ""}},
                        .kubelet = Kubelet{}};
    on<network::NetworkProbe>([this](const auto&) -> Result<network::NetworkState> { return state; });
    on<network::MarkNetworkReady>([this](const auto&) -> Result<Done> {
      state.was_ready = true;
      return Done{};
    });
    on<UnitProbe>([this](const auto&) -> Result<UnitState> { return unit; });
  }

  static Runtime& runtime() { return Neighbours::view.runtimes[0]; }

  void lose_network(const std::string& unloaded_config) {
    runtime().network_problem = "cni plugin not initialized";
    state.unloaded_config = unloaded_config;
  }

  network::NetworkState state;
  UnitState unit{.load_state = "loaded", .active_state = "active", .kill_mode = "process", .main = {50, 1}};
};

struct NetworkTest : testing::Test {
  NetworkTest() { node.run_for(1min); }

  NetworkNode node;
};

TEST_F(NetworkTest, WhoseConfigurationIsNotLoadedGetsARestart) {
  EXPECT_EQ(node.count(network::NetworkProbe::kind), 0);
  EXPECT_EQ(node.count(network::MarkNetworkReady::kind), 1);
  node.lose_network("/net.d/10.conflist");
  node.run_for(58s);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.run_for(10s);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
  NetworkNode::runtime().network_problem = "";
  node.run_for(5s);
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::recovered);
}

TEST_F(NetworkTest, ThatARestartDoesNotHelpGetsNoSecondOne) {
  node.lose_network("/net.d/10.conflist");
  node.run_for(70s);
  NetworkNode::runtime().health = Health::starting;
  node.run_for(5s);
  NetworkNode::runtime().health = Health::answering;
  node.restart_watchdog();
  node.run_for(15min);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
  ASSERT_THAT(node.incidents(), SizeIs(1));
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::escalated);
}

TEST_F(NetworkTest, WithNothingToLoadIsOnlyReportedAndAFileThatJustCameGetsTime) {
  node.lose_network("");
  node.run_for(5min);
  EXPECT_THAT(node.incidents(), SizeIs(1));
  node.state.unloaded_config = "/net.d/10.conflist";
  node.run_for(9s);
  NetworkNode::runtime().network_problem = "";
  node.run_for(1min);
  EXPECT_THAT(node.repairs(), IsEmpty());
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::cleared);
}

TEST_F(NetworkTest, IsNotWorthARestartThatStopsContainers) {
  node.unit.kill_mode = "control-group";
  node.unit.other_processes = 3;
  node.lose_network("/net.d/10.conflist");
  node.run_for(5min);
  EXPECT_THAT(node.records(), ElementsAre("restart:held"));
}

TEST_F(NetworkTest, IsAWarningWhileTheKubeletIsStopped) {
  Neighbours::findings = {make_finding(reasons::KubeletDown, "daemon/kubelet", "it is stopped", "")};
  Neighbours::findings[0].severity = Severity::warning;
  node.lose_network("/net.d/10.conflist");
  node.run_for(20min);
  EXPECT_THAT(node.reasons(), Contains(reasons::NetworkNotReady));
  EXPECT_THAT(node.incidents(), IsEmpty());
  Neighbours::findings.clear();
  node.run_for(10s);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
}

TEST_F(NetworkTest, WhoseStatusIsNoLongerAskedForGetsNoRestart) {
  node.set_policy("[Watchdog]\nMode=observe\n");
  node.lose_network("/net.d/10.conflist");
  node.run_for(2min);
  NetworkNode::runtime().network_problem.reset();
  node.set_policy("");
  node.run_for(2min);
  EXPECT_THAT(node.repairs(), IsEmpty());
  NetworkNode::runtime().network_problem = "cni plugin not initialized";
  node.run_for(20s);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
}

TEST(Network, ThatWasNeverReadyIsAWarningAndWithoutAKubeletNothing) {
  NetworkNode node;
  node.lose_network("/net.d/10.conflist");
  node.run_for(20min);
  EXPECT_EQ(node.report().findings.at(0).severity, Severity::warning);
  EXPECT_THAT(node.incidents(), IsEmpty());
  Neighbours::view.kubelet.reset();
  node.run_for(10s);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST(Network, CheckFindsIt) {
  NetworkNode node(true);
  node.state.was_ready = true;
  node.lose_network("/net.d/10.conflist");
  EXPECT_LT(node.run_until_settled(), 1s);
  EXPECT_EQ(node.report().findings.at(0).severity, Severity::critical);
  EXPECT_EQ(node.report().findings.at(0).path, "/net.d/10.conflist");
}

}  // namespace
}  // namespace watchdog::pods
