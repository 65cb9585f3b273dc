#include <fcntl.h>
#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>
#include <thread>

#include "base/text.h"
#include "checks/pods/api_cache.h"
#include "checks/pods/probes/probes.h"
#include "clients/kubernetes/api.h"
#include "clients/kubernetes/formats.h"
#include "clients/kubernetes/item_splitter.h"
#include "clients/kubernetes/watch.h"
#include "host/fd.h"
#include "host/file.h"
#include "kubelet/settings.h"

namespace watchdog::kubernetes {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Files : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    forget_credential();
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string write(const std::string& name, const std::string& content, unsigned mode = 0600) {
    std::string path = cat(folder_, '/', name);
    EXPECT_TRUE(make_folder(path.substr(0, path.rfind('/')), 0700));
    EXPECT_TRUE(write_atomically(path, content, mode));
    return path;
  }

  std::string kubeconfig(const std::string& user, const std::string& server = "https://api.invalid") {
    return write("kubeconfig",
                 cat("current-context: b\ncontexts:\n- {name: a, context: {cluster: x, user: x}}\n",
                     "- {name: b, context: {cluster: c, user: u}}\nclusters:\n- name: c\n",
                     "  cluster: {server: \"", server, "\"}\nusers:\n- name: u\n  user: ", user, "\n"));
  }

  Result<Kubeconfig> run_plugin(const std::string& script, Duration timeout = 60s) {
    write("plugin", script, 0700);
    return authenticate(
        kubeconfig("{exec: {command: ./plugin, args: [\"a b; c\"], env: [{name: NUMBER, value: 7}]}}"),
        Deadline(timeout));
  }

  std::string folder_ = testing::TempDir() + "cluster-XXXXXX";
};

TEST(Formats, ReadTimes) {
  const WallTime noon{1769860800s};
  EXPECT_EQ(parse_timestamp("2026-01-31T12:00:00Z"), noon);
  EXPECT_EQ(parse_timestamp(" 2026-01-31t13:30:00.25+01:30\r\n"), noon);
  EXPECT_EQ(parse_http_date("Sat, 31 Jan 2026 12:00:00 GMT"), noon);
  for (const char* bad : {"", "true", "2026-01-31", "2026-01-31T12:00:00", "2026-01-31T12:00:00."}) {
    EXPECT_EQ(parse_timestamp(bad), std::nullopt) << bad;
  }
}

TEST(Formats, Base64RoundTripsAndUrlsAreEscaped) {
  for (const char* text : {"", "a", "ab", "abc", "abcd\xff"})
    EXPECT_EQ(decode_base64(encode_base64(text)), text);
  EXPECT_EQ(decode_base64("YW\r\n Jj"), "abc");
  EXPECT_EQ(decode_base64("not*base64"), std::nullopt);
  EXPECT_EQ(escape_url("a-b.c/../?x=\xff"), "a-b.c%2F..%2F%3Fx%3D%FF");
}

TEST(Splitter, FindsTheSameItemsWhereverTheStreamIsCut) {
  const std::string list =
      R"({"metadata":{"x":{"y":1},"resourceVersion":"7"},"items":[{"n":"}\"[\\"}, {"n":"b","m":[{}]}]})";
  for (std::size_t cut = 0; cut <= list.size(); ++cut) {
    std::vector<std::string> names;
    ItemSplitter splitter(ItemSplitter::Stream::list, [&names](const Json& item) {
      names.push_back(item["n"].text());
      return true;
    });
    ASSERT_TRUE(splitter.feed(list.substr(0, cut)));
    EXPECT_EQ(static_cast<bool>(splitter.envelope()), cut == list.size());
    ASSERT_TRUE(splitter.feed(list.substr(cut)));
    EXPECT_THAT(names, ElementsAre("}\"[\\", "b"));
    EXPECT_EQ((*splitter.envelope())["metadata"]["resourceVersion"].text(), "7");
  }
}

TEST(Splitter, DropsManagedFieldsAndNothingAroundThem) {
  const std::string event =
      R"({"a":"\"managedFields\":[","managedFields":[{"f":{"k:[\"]":[]},"managedFields":[1]}],"z":[2]})";
  for (std::size_t cut = 0; cut <= event.size(); ++cut) {
    std::vector<std::string> items;
    ItemSplitter splitter(ItemSplitter::Stream::watch, [&items](const Json& item) {
      items.push_back(item.dump());
      return true;
    });
    ASSERT_TRUE(splitter.feed(event.substr(0, cut)) && splitter.feed(event.substr(cut) + "{}"));
    EXPECT_THAT(items, ElementsAre(R"({"a":"\"managedFields\":[","managedFields":[],"z":[2]})", "{}"));
  }
  ItemSplitter endless(ItemSplitter::Stream::watch, [](const Json&) { return true; });
  EXPECT_FALSE(endless.feed(R"({"managedFields":)" + std::string(4 * mebibyte, '[')));
}

TEST(Splitter, GivesUpOnGarbageAndOnAnEndlessObject) {
  const auto accept = [](const Json&) { return true; };
  EXPECT_FALSE(ItemSplitter(ItemSplitter::Stream::watch, accept).feed("{nonsense}"));
  ItemSplitter splitter(ItemSplitter::Stream::watch, accept);
  EXPECT_FALSE(splitter.feed("{\"a\":\"" + std::string(4 * mebibyte, 'x')));
  EXPECT_THAT(splitter.fault(), HasSubstr("larger"));
}

TEST(Retries, BackOffWithJitter) {
  EXPECT_EQ(retry_delay(1, 0), 1s);
  EXPECT_EQ(retry_delay(3, 0.5), 6s);
  EXPECT_EQ(retry_delay(1000, 0), 30s);
  EXPECT_EQ(retry_delay(1000, 1), 60s);
}

TEST_F(Files, AKubeconfigIsReadWithTheFilesThatItNames) {
  write("pki/current.pem", "PEM");
  const auto config = read_kubeconfig(
      kubeconfig("{client-certificate: pki/current.pem, client-key-data: S0VZ}", "https://[::1]:6443/k8s/"));
  ASSERT_TRUE(config) << config.error().message;
  EXPECT_EQ(config->server.host, "::1");
  EXPECT_EQ(config->server.port, 6443);
  EXPECT_EQ(config->path_prefix, "/k8s");
  EXPECT_EQ(config->server.tls_settings.certificate_pem, "PEM");
  EXPECT_EQ(config->server.tls_settings.key_pem, "KEY");

  write("token", "secret\r\n");
  EXPECT_EQ(read_kubeconfig(kubeconfig("{tokenFile: token}"))->token, "secret");
  EXPECT_EQ(read_kubeconfig(kubeconfig("{token: secret}", "http://api.invalid"))->token, "");
}

TEST_F(Files, ABadKubeconfigIsNamedWithItsCause) {
  const auto error = [](const std::string& path) { return read_kubeconfig(path).error().message; };
  EXPECT_THAT(error(kubeconfig("{}", "https://host:port")), HasSubstr("kubeconfig: server"));
  EXPECT_THAT(error(kubeconfig("{client-key-data: \"***\"}")), HasSubstr("client-key-data is not base64"));
  EXPECT_THAT(error(kubeconfig("{client-certificate: gone}")), HasSubstr("gone"));
  EXPECT_THAT(error(kubeconfig("{auth-provider: {name: gcp}}")), HasSubstr("not supported"));
  EXPECT_THAT(error(kubeconfig("{token: \"secret}")), Not(HasSubstr("secret")));
  EXPECT_THAT(error(write("empty", "")), HasSubstr("selects no context"));

  const std::string path = kubeconfig("{exec: {command: /bin/true}}");
  chmod(path.c_str(), 0666);
  EXPECT_THAT(error(path), HasSubstr("another user can change it"));
}

TEST_F(Files, APluginGetsItsArgumentsAndRunsAgainOnlyWhenItsTokenExpires) {
  const auto script = [](const char* version, const char* year) {
    return cat("#!/bin/sh\nprintf '{\"status\":{\"token\":\"%s\",\"expirationTimestamp\":\"", year,
               "-01-01T00:00:00Z\"}}' \"$1/$NUMBER/", version, "\"\n");
  };
  EXPECT_EQ(run_plugin(script("one", "2001"))->token, "a b; c/7/one");
  EXPECT_EQ(run_plugin(script("two", "2201"))->token, "a b; c/7/two");
  EXPECT_EQ(run_plugin(script("three", "2201"))->token, "a b; c/7/two");
}

TEST_F(Files, APluginInheritsNoVariableOfTheDynamicLinker) {
  setenv("LD_EXAMPLE", "linker", 1);
  setenv("OTHER_EXAMPLE", "other", 1);
  EXPECT_EQ(run_plugin("#!/bin/sh\necho '{\"status\":{\"token\":\"'$LD_EXAMPLE$OTHER_EXAMPLE'\"}}'\n")->token,
            "other");
}

TEST(ApiTarget, HasTheEnvironmentOnlyOfAKubeletThatIsAService) {
  Kubelet kubelet{.process = {100, 1}, .settings = {.kubeconfig = "/k"}};
  EXPECT_EQ(pods::find_api_target(Policy(), kubelet).value_or(ApiTarget{}).kubelet.pid, 0);
  kubelet.unit = "kubelet.service";
  EXPECT_EQ(pods::find_api_target(Policy(), kubelet).value_or(ApiTarget{}).kubelet.pid, 100);
}

TEST_F(Files, APluginThatMisbehavesIsBoundedAndReaped) {
  EXPECT_THAT(run_plugin("#!/bin/sh\nsleep 600\n", 200ms).error().message, HasSubstr("in time"));
  EXPECT_THAT(run_plugin("#!/bin/sh\nexit 3\n").error().message, HasSubstr("exited with 3"));
  EXPECT_THAT(run_plugin("#!/bin/sh\nhead -c 3000000 /dev/zero\n").error().message, HasSubstr("1 MiB"));
  EXPECT_THAT(run_plugin("#!/bin/sh\necho hello\n").error().message, HasSubstr("no ExecCredential"));
  EXPECT_THAT(run_plugin("echo only a shell would run this\n").error().message,
              HasSubstr("could not be run"));
  const Deadline deadline(60s);
  siginfo_t child{};
  while (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && !deadline.passed()) {
    std::this_thread::sleep_for(10ms);
  }
  EXPECT_FALSE(deadline.passed());
}

TEST_F(Files, APluginsComplaintIsQuotedWithoutItsSecrets) {
  const std::string message = run_plugin(
                                  "#!/bin/sh\necho 'the role has expired' >&2\n"
                                  "echo 'token: k8s-aws-v1.aHR0cHM6Ly9zdHM password=hunter2' >&2\n"
                                  "echo '{\"status\":{\"token\":\"short\"}}'\nexit 3\n")
                                  .error()
                                  .message;
  EXPECT_THAT(message, HasSubstr("exited with 3: the role has expired"));
  EXPECT_THAT(message, Not(testing::ContainsRegex("k8s-aws|hunter2|short")));
}

TEST_F(Files, TheFlagsOfAKubeletCountEvenIfItsFileCannotBeRead) {
  const KubeletSettings settings =
      discover_kubelet_settings({"--config=" + write("kubelet.yaml", "{"), "--kubeconfig=/k"}, "/");
  EXPECT_THAT(settings.error, HasSubstr("kubelet.yaml"));
  EXPECT_EQ(settings.kubeconfig, "/k");
  EXPECT_EQ(settings.healthz_port, 0);
}

TEST_F(Files, TheKubeletInsideK3sIsFoundWhereK3sPutsIt) {
  const std::string config = write("config.yaml", cat("data-dir: ", folder_, "\n"));
  EXPECT_EQ(discover_k3s_settings({}, config).healthz_address, "::");
  EXPECT_EQ(discover_k3s_settings({}, config).kubeconfig, folder_ + "/agent/kubelet.kubeconfig");

  write("agent/etc/kubelet.conf.d/00-k3s-defaults.conf",
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nhealthzBindAddress: ::1\n"
        "runtimeRequestTimeout: 5m0s\n");
  write("config.yaml.d/10-port.yaml", "kubelet-arg+: [healthz-port=20248, config=/copied]\n");
  const KubeletSettings settings = discover_k3s_settings({}, config);
  EXPECT_EQ(settings.healthz_address, "::1");
  EXPECT_EQ(settings.healthz_port, 20248);
  EXPECT_EQ(settings.runtime_request_timeout, 5min);
  EXPECT_EQ(discover_k3s_settings({"k3s", "agent", "--kubelet-arg", "healthz-port=0"}, config).healthz_port,
            0);
}

// Answers each connection with the next body, and a clock that is far from ours.
class ScriptedServer {
 public:
  explicit ScriptedServer(std::vector<std::string> bodies) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    EXPECT_EQ(listen(socket_.get(), 4), 0);
    getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &size);
    port = ntohs(address.sin_port);
    thread_ = std::jthread([this, bodies = std::move(bodies)] {
      for (const std::string& body : bodies) answer(body);
    });
  }
  ~ScriptedServer() { shutdown(socket_.get(), SHUT_RDWR); }

  std::string url() const { return cat("http://127.0.0.1:", port); }
  const std::vector<std::string>& requests() {
    if (thread_.joinable()) thread_.join();
    return requests_;
  }

  int port = 0;

 private:
  void answer(const std::string& body) {
    const Fd client(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    std::string& request = requests_.emplace_back();
    for (char letter = 0; !request.ends_with("\r\n\r\n") && read(client.get(), &letter, 1) == 1;)
      request += letter;
    const std::string reply =
        cat("HTTP/1.1 200 OK\r\nDate: Sat, 01 Jan 2000 00:00:00 GMT\r\nContent-Length: ", body.size(),
            "\r\n\r\n", body);
    ::send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  Fd socket_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::vector<std::string> requests_;
  std::jthread thread_;
};

std::string list_of(const std::string& items) {
  return R"({"metadata":{"resourceVersion":"5"},"items":[)" + items + "]}";
}

TEST_F(Files, DeadlinesGoByTheServersClockAndMirrorPodsAreLeftOut) {
  const std::string pods = list_of(R"(
      {"metadata":{"uid":"1","namespace":"n","name":"web","deletionTimestamp":"2000-01-01T01:00:00Z",
                   "deletionGracePeriodSeconds":3600,"finalizers":["f"]}},
      {"metadata":{"uid":"2","annotations":{"kubernetes.io/config.mirror":"hash"}}})");
  ScriptedServer server({pods, list_of(R"({"metadata":{"uid":"3"}})"), pods, list_of("")});
  const pods::ClusterProbe request{.target = {kubeconfig("{}", server.url()), "node"}, .watch = false};
  const Time before = boot_time_now();
  const auto view = pods::view_cluster(request, Deadline(60s));
  ASSERT_EQ(view->pods_problem, "");
  const std::vector<pods::ApiPod> listed = view->pods.value_or(std::vector<pods::ApiPod>{});
  ASSERT_EQ(listed.size(), 1);
  EXPECT_EQ(listed[0].name, "n/web");
  EXPECT_GE(listed[0].deleted_at, before + 1h);
  EXPECT_LE(listed[0].deleted_at, boot_time_now() + 1h);
  EXPECT_FALSE(listed[0].released);

  EXPECT_THAT(pods::view_cluster(request, Deadline(60s))->pods_problem, HasSubstr("not registered"));
  EXPECT_THAT(server.requests()[0], HasSubstr("fieldSelector=spec.nodeName%3Dnode&resourceVersion=0 "));
}

TEST_F(Files, AnEmptyListOfPodsIsCurrentOnlyOnceTheNodeWasSeen) {
  const std::string one = list_of(R"({"metadata":{"uid":"1"}})");
  const ScriptedServer server({list_of(""), "garbled", one, "garbled", list_of(""), one});
  const pods::ClusterProbe request{.target = {kubeconfig("{}", server.url()), "node"}, .watch = false};
  const auto problem = [&request] { return pods::view_cluster(request, Deadline(60s))->pods_problem; };
  EXPECT_THAT(problem(), HasSubstr("the node cannot be read"));
  EXPECT_EQ(problem(), "");
  EXPECT_EQ(problem(), "");
}

TEST_F(Files, AWatchResumesFromItsLastVersionAndListsAgainWhenThatHasExpired) {
  ScriptedServer server({list_of(R"({"metadata":{"uid":"a"}})"),
                         R"({"type":"DELETED","object":{"metadata":{"uid":"a","resourceVersion":"6"}}}
                            {"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"9"}}}
                            {"type":"ERROR","object":{"code":410,"message":"too old"}})",
                         list_of(R"({"metadata":{"uid":"b"}})"), ""});
  const auto watch = std::make_shared<Watch>(
      Collection{kubeconfig("{}", server.url()), "/things?x=y", false, [](const Json&) { return "kept"; }});
  watch->start();
  const std::vector<std::string>& requests = server.requests();
  watch->stop();
  EXPECT_THAT(requests[1], testing::ContainsRegex("watch=true.*resourceVersion=5 "));
  EXPECT_THAT(requests[2], HasSubstr("GET /things?x=y&resourceVersion=9 "));
  EXPECT_EQ(watch->snapshot(0).objects, (Watch::Objects{{"b", "kept"}}));
  while (watch.use_count() > 1) std::this_thread::sleep_for(10ms);
}

TEST(Annotation, PausesUnlessItSaysNo) {
  const auto pause = [](const char* value) {
    const Json metadata = Json::object().set("annotations", Json::object().set("pause", value));
    return pods::parse_node(Json::object().set("metadata", metadata), "pause").pause;
  };
  EXPECT_EQ(pause(""), Pause{});
  EXPECT_EQ(pause("kernel upgrade"), Pause{"kernel upgrade"});
  EXPECT_EQ(pause(" False "), std::nullopt);
  EXPECT_EQ(pause("2026-01-31T12:00:00Z"), (Pause{"2026-01-31T12:00:00Z", WallTime{1769860800s}}));
  EXPECT_EQ(pause("30m"), (Pause{"30m", std::nullopt, 30min}));
  for (const char* open_ended : {"1", "infinity", "2 reboots"})
    EXPECT_EQ(pause(open_ended), Pause{open_ended});
}

TEST_F(Files, TheEndOfAPauseWithALengthIsRemembered) {
  const pods::Memory memory{Pause{"30m", WallTime{1769860800s}, 30min}};
  ASSERT_TRUE(pods::save_memory(folder_ + "/cluster.json", memory));
  EXPECT_EQ(*pods::load_memory(folder_ + "/cluster.json"), memory);
  const std::string earlier = write("earlier.json", R"({"version":1,"not_ready":[],"pause":"30m"})");
  EXPECT_EQ(pods::load_memory(earlier)->pause, (Pause{"30m", std::nullopt, 30min}));
}

TEST_F(Files, MemorySurvivesAndADamagedFileIsNamed) {
  const std::string path = folder_ + "/state/cluster.json";
  EXPECT_EQ(*pods::load_memory(path), pods::Memory{});
  const pods::Memory memory{Pause{"true"}, {WallTime{1769860800s}}};
  ASSERT_TRUE(pods::save_memory(path, memory));
  EXPECT_EQ(*pods::load_memory(path), memory);
  EXPECT_THAT(pods::load_memory(write("bad", "{")).error().message, HasSubstr("/bad: "));
}

TEST_F(Files, PodFoldersShowTheVolumesThatAreLeft) {
  write("pods/a/volumes/kubernetes.io~secret/token/key", "");
  write("pods/a/containers/app/log", "");
  write("pods/b/etc-hosts", "");
  const Fd walked(
      open(cat(folder_, "/pods/a/volumes/kubernetes.io~secret/token").c_str(), O_RDONLY | O_CLOEXEC));
  const auto folders = pods::read_pod_folders({folder_, {"b"}, getpid()}, Deadline(60s));
  ASSERT_EQ(folders->size(), 1);
  EXPECT_TRUE(folders->at("a").has_run);
  EXPECT_THAT(folders->at("a").volumes, ElementsAre("token"));
  EXPECT_EQ(folders->at("a").open_volume, "token");
}

}  // namespace
}  // namespace watchdog::kubernetes
