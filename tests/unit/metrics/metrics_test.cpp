#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "../sim/simulation.h"
#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/mounts/reasons.h"
#include "checks/tasks/reasons.h"
#include "clients/http/http.h"
#include "host/file.h"
#include "host/unix_socket.h"
#include "outputs/metrics/publish.h"
#include "outputs/metrics/render.h"

namespace watchdog::metrics {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

auto has_sample(const std::string& line) {
  return HasSubstr("\nruntime_watchdog_" + line + "\n");
}

TEST(Exposition, EscapesLabelsAndDropsRepeatedAndSurplusSeries) {
  Exposition out;
  out.gauge("g", "Help.").sample(0.5, {{"a", "x\"} 1\nevil"}, {"empty", ""}});
  out.sample(7, {{"a", "x\"} 1\nevil"}});
  EXPECT_THAT(split(out.text(), "\n"),
              ElementsAre("# HELP runtime_watchdog_g Help.", "# TYPE runtime_watchdog_g gauge",
                          AllOf(testing::StartsWith(R"(runtime_watchdog_g{a="x\"} 1\\)"),
                                testing::EndsWith(R"(evil"} 0.5)"))));
  for (int i = 0; i < 2000; ++i) out.sample(i, {{"a", cat(i)}});
  EXPECT_EQ(split(out.text(), "\n").size(), 2 + Exposition::max_series_in_family);
}

TEST(Render, CountsFindingsWithoutNamingTheirContainers) {
  Report report{.checks = {{checks::list, "containerd", Verdict::unhealthy, 1ms, 4}},
                .gauges = {{"a_bytes", "A.", {{"slice", "kube"}}, 1},
                           {"b", "B.", {}, 2},
                           {"a_bytes", "A.", {{"slice", "system"}}, 3}}};
  for (const char* id : {"c0ffee01", "c0ffee02"}) {
    report.findings.push_back(
        {.reason = reasons::ShimUnresponsive, .subject = id, .pod = id, .container = id});
  }
  Latencies latencies;
  latencies[{checks::list, "containerd"}] = {{2, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1}, 130500ms};
  report.gaps = {{"check-off", "one", ""}, {"check-off", "another", ""}};
  const State state{.incidents = {{.diagnosis = {.reason = reasons::MountHung}, .escalated = WallTime{}}},
                    .counters = {{"actions/restart/held", 3}}};

  const std::string text =
      render({report, state, latencies, {{"restart/containerd.service", 2, 3, 1h}}, true},
             {WallTime{1'800'000'000s}, WallTime{1s}, false});
  for (const char* line : {
           "last_update_timestamp_seconds 1800000000",
           "paused 1",
           R"(gaps{kind="check-off"} 2)",
           R"(verdict{verdict="unhealthy"} 1)",
           R"(check_streak{check="list",runtime="containerd"} 4)",
           R"(check_duration_seconds_bucket{check="list",runtime="containerd",le="0.005"} 3)",
           R"(check_duration_seconds_bucket{check="list",runtime="containerd",le="+Inf"} 4)",
           R"(check_duration_seconds_sum{check="list",runtime="containerd"} 130.5)",
           R"(findings{reason="ShimUnresponsive",severity="critical"} 2)",
           R"(findings{reason="RuntimeDown",severity="critical"} 0)",
           R"(actions_total{action="restart",result="held"} 3)",
           R"(actions_total{action="kill",result="done"} 0)",
           R"(escalated_incidents{reason="MountHung"} 1)",
           R"(budget_used{budget="restart/containerd.service"} 2)",
           "a_bytes{slice=\"kube\"} 1\nruntime_watchdog_a_bytes{slice=\"system\"} 3",
       }) {
    EXPECT_THAT(text, has_sample(line));
  }
  EXPECT_THAT(text, Not(HasSubstr("c0ffee")));
}

struct Healthy : Check {
  CheckInfo info() const override { return checks::list; }
  void advance(Context& /*context*/) override {}
  void report(const Context& /*context*/, Report& report) const override {
    report.checks.push_back({.check = info(), .verdict = Verdict::healthy});
  }
  bool settled(const Context& /*context*/) const override { return true; }
};

TEST(Publishing, StartsNoJobWhileBothExportersAreOff) {
  Simulation node({add_metrics_module});
  node.run_for(10min);
  EXPECT_EQ(node.count(ServeRequest::kind) + node.count(TextfileRequest::kind), 0);
}

TEST(Publishing, WakesTheEngineOnlyWhenTheFiguresAreDue) {
  const auto add_healthy_check = [](Modules& modules) {
    modules.checks.push_back(std::make_unique<Healthy>());
  };
  Simulation node({add_metrics_module, add_healthy_check}, "[Metrics]\nTextfile=/a.prom");
  node.on<TextfileRequest>([](const TextfileRequest&) { return Done{}; });
  node.run_for(10min);
  EXPECT_NEAR(static_cast<double>(node.count(TextfileRequest::kind)), 60, 2);
  EXPECT_LE(node.steps(), 200U);
}

TEST(Publishing, FollowsThePolicyAndRemovesTheFileThatItLeaves) {
  Simulation node({add_metrics_module}, "[Metrics]\nTextfile=/a.prom");
  std::vector<std::string> writes;
  node.on<TextfileRequest>([&](const TextfileRequest& request) -> Result<Done> {
    writes.push_back(cat(request.text.empty() ? "remove " : "write ", request.path));
    return Done{};
  });
  node.run_for(15s);
  node.set_policy("[Metrics]\nTextfile=/b.prom");
  node.run_for(5s);
  node.set_policy("");
  node.run_for(1min);
  EXPECT_THAT(writes, ElementsAre("write /a.prom", "write /a.prom", "remove /a.prom", "write /b.prom",
                                  "remove /b.prom"));
}

TEST(Publishing, ASlowDiskNeitherPilesUpJobsNorHoldsUpTheListener) {
  Simulation node({add_metrics_module}, "[Metrics]\nTextfile=/a.prom\nListen=:9781");
  node.on<TextfileRequest>([&](const TextfileRequest&) -> Result<Done> {
    node.reply_after(1h);
    return Done{};
  });
  node.on<ServeRequest>([](const ServeRequest&) -> Result<Done> {
    return Error{ErrorKind::failed, "in use"};
  });
  node.run_for(55s);
  EXPECT_EQ(node.count(TextfileRequest::kind), 2);
  EXPECT_EQ(node.count(ServeRequest::kind), 6);
}

class ListenerTest : public testing::Test {
 protected:
  void SetUp() override {
    const auto opened = Listener::open({"127.0.0.1", 0}, "first 1\n");
    ASSERT_TRUE(opened) << opened.error().message;
    listener = *opened;
  }

  HttpResponse ask(const std::string& target, const std::string& method = "GET") const {
    return http_request({.host = "127.0.0.1", .port = listener->port()}, {.method = method, .target = target},
                        Deadline(60s))
        .value_or({});
  }

  Fd connect_and_send(const std::string& bytes) const {
    Fd client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address{AF_INET, htons(listener->port()), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    EXPECT_TRUE(send_all(client.get(), bytes, Deadline(60s)));
    return client;
  }

  static std::string reply_to(const Fd& client) {
    return receive_some(client.get(), 4096, Deadline(60s)).value_or("");
  }

  std::shared_ptr<Listener> listener;
};

TEST_F(ListenerTest, ServesTheLatestTextAndNothingElse) {
  EXPECT_EQ(ask("/metrics").body, "first 1\n");
  listener->publish("second 2\n");
  HttpResponse response = ask("/metrics?x=1");
  EXPECT_EQ(response.body, "second 2\n");
  EXPECT_THAT(response.headers["content-type"], HasSubstr("version=0.0.4"));
  EXPECT_EQ(ask("/").status, 404);
  EXPECT_EQ(ask("/metrics", "DELETE").status, 405);
  EXPECT_THAT(reply_to(connect_and_send("nonsense\r\n\r\n")), IsEmpty());
  EXPECT_THAT(
      reply_to(connect_and_send("GET /metrics HTTP/1.1\r\nX: " + std::string(9000, 'x') + "\r\n\r\n")),
      IsEmpty());
}

TEST_F(ListenerTest, SilentClientsMakeRoomForAScrape) {
  const std::size_t before = list_folder("/proc/self/fd")->size();
  std::vector<Fd> silent(2 * Listener::max_connections);
  for (Fd& client : silent) client = connect_and_send("GET /met");
  EXPECT_EQ(ask("/metrics").status, 200);
  EXPECT_LE(list_folder("/proc/self/fd")->size(), before + silent.size() + Listener::max_connections);
}

TEST_F(ListenerTest, ATakenPortIsAnErrorAndIsFreeAgainAfterwards) {
  const Address address{"127.0.0.1", listener->port()};
  EXPECT_EQ(ask("/metrics").status, 200);
  const auto second = Listener::open(address, "");
  ASSERT_FALSE(second);
  EXPECT_THAT(second.error().message, HasSubstr("in use"));
  listener.reset();
  EXPECT_TRUE(Listener::open(address, ""));
}

TEST(Address, TakesLiteralsAndLocalhost) {
  EXPECT_EQ(parse_address("LocalHost:80")->ip, "127.0.0.1");
  EXPECT_EQ(parse_address("[::1]:80")->ip, "::1");
  EXPECT_EQ(parse_address(":9781")->port, 9781);
  for (const char* text : {"::1:80", "[]:80", "node:80", "1.2.3:80", "1.2.3.4:", ":0", "http://1.2.3.4:80"}) {
    EXPECT_FALSE(parse_address(text)) << text;
  }
}

TEST(Textfile, IsReadableByAllAndFollowsNoPlantedLink) {
  namespace fs = std::filesystem;
  std::string folder = "/tmp/textfile-test.XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  ASSERT_TRUE(write_atomically(folder + "/victim", "intact"));
  fs::create_symlink("victim", folder + "/w.prom");
  fs::create_symlink("victim", folder + "/w.prom.new");

  EXPECT_TRUE(update_textfile({folder + "/w.prom", "a 1\n"}));
  EXPECT_EQ(read_file(folder + "/w.prom").value_or(""), "a 1\n");
  EXPECT_EQ(fs::status(folder + "/w.prom").permissions(), fs::perms{0644});
  EXPECT_EQ(read_file(folder + "/victim").value_or(""), "intact");
  EXPECT_TRUE(update_textfile({folder + "/w.prom", ""}));
  EXPECT_THAT(*list_folder(folder), ElementsAre("victim"));
  EXPECT_FALSE(update_textfile({folder + "/missing/w.prom", "a 1\n"}));
  fs::remove_all(folder);
}

TEST(OwnCost, IsReadFromTheKernel) {
  while (std::clock() < CLOCKS_PER_SEC / 10) {
  }
  const Result<std::string> cost = measure_cost(getpid());
  ASSERT_TRUE(cost);
  const auto value_of = [&cost](std::string_view name) {
    const std::string prefix = cat("\nruntime_watchdog_", name, " ");
    return std::stod(cost->substr(cost->find(prefix) + prefix.size()));
  };
  EXPECT_GE(value_of("cpu_seconds_total"), 0.05);
  EXPECT_GT(value_of("memory_bytes"), 0);
  EXPECT_GE(value_of("open_fds"), 3);
  EXPECT_THAT(*cost, has_sample("processes 1"));
}

}  // namespace
}  // namespace watchdog::metrics
