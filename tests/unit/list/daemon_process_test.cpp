#include <gmock/gmock.h>

#include "../resources/scratch.h"
#include "checks/list/probes/probes.h"

namespace watchdog {
namespace {

using Words = std::vector<std::string>;

class DaemonProcess : public testing::Test {
 protected:
  Runtime describe(RuntimeKind kind, const std::string& config, const Words& sockets,
                   const Words& flags = {}) {
    scratch.write("config", config);
    Words arguments{"daemon", kind == RuntimeKind::docker ? "--config-file" : "--config",
                    scratch.path() + "/config"};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    return describe_daemon(kind, {}, arguments, sockets).value_or(Runtime{});
  }
  Runtime docker(const std::string& config, const Words& flags = {}) {
    return describe(RuntimeKind::docker, config, {"/run/docker.sock"}, flags);
  }
  void add_task(const std::string& name) {
    scratch.write("io.containerd.runtime.v2.task/" + name + "/init.pid", "2");
  }

  Scratch scratch;
};

TEST_F(DaemonProcess, ContainerdsSocketNeedNotLieBesideItsTtrpcSocket) {
  const Words sockets{"/run/a/debug.sock", "/run/a/grpc.sock", "/run/containerd/containerd.sock.ttrpc"};
  for (const std::string table : {"[grpc]", "[plugins.'io.containerd.server.v1.grpc'] # Version 4",
                                  R"(  [plugins."io.containerd.server.v1.grpc"])"}) {
    const Runtime found = describe(RuntimeKind::containerd,
                                   "state = '/run/a'\n[debug]\naddress = '/run/a/debug.sock'\n" + table +
                                       "\r\n  address = \"/var/run/a/grpc.sock\"\n[other]\nstate = '/x'",
                                   sockets);
    EXPECT_EQ(found.endpoint.socket, "/run/a/grpc.sock") << table;
    EXPECT_EQ(found.state_dir, "/run/a");
  }
  EXPECT_EQ(describe(RuntimeKind::containerd, "", sockets).endpoint.socket, "");
}

TEST_F(DaemonProcess, ASocketThatIsOnlyInAnEditedFileIsNotProbed) {
  const Runtime found = describe(RuntimeKind::containerd, "[grpc]\naddress = '/run/new.sock'",
                                 {"/run/old.sock", "/run/old.sock.ttrpc"});
  EXPECT_EQ(found.endpoint.socket, "/run/old.sock");
}

TEST_F(DaemonProcess, ADockerThatEmbedsContainerdDoesNotUseTheSystems) {
  const std::string own = "/run/docker/containerd/containerd.sock";
  const std::string flag = "--containerd=/run/containerd/containerd.sock";
  const Runtime found = describe(RuntimeKind::docker, R"({"features":{"embedded-containerd":true}})",
                                 {own, own + ".ttrpc", "/run/moby.sock"}, {flag});
  EXPECT_EQ(found.depends_on, own);
  EXPECT_EQ(found.endpoint.socket, "/run/moby.sock");
  EXPECT_EQ(docker("{}", {flag, "--feature", "embedded-containerd"}).depends_on, own);
  EXPECT_EQ(docker("{}", {flag, "--feature=embedded-containerd=false"}).depends_on,
            "/run/containerd/containerd.sock");
}

TEST_F(DaemonProcess, DockersTasksAreCountedInItsOwnNamespace) {
  std::filesystem::create_directories(scratch.path() + "/io.containerd.runtime.v2.task/moby");
  for (const char* task : {"moby-100000.100000/a", "second/b", "second/c", "k8s.io/d"}) add_task(task);
  EXPECT_EQ(count_docker_tasks(docker(R"({"userns-remap":"default"})"), scratch.path()), 1);
  EXPECT_EQ(count_docker_tasks(docker(R"({"containerd-namespace":"second"})"), scratch.path()), 2);
  EXPECT_EQ(count_docker_tasks(docker("{}", {"--containerd-namespace=third"}), scratch.path()), std::nullopt);
}

TEST_F(DaemonProcess, OnlyRunningRmContainersAreCounted) {
  const auto add = [this](const std::string& id, const std::string& rm, const std::string& running) {
    scratch.write("containers/" + id + "/hostconfig.json", R"({"AutoRemove":)" + rm + "}");
    scratch.write("containers/" + id + "/config.v2.json", R"({"State":{"Running":)" + running + "}}");
  };
  add("temporary", "true", "true");
  add("dead", "true", "false");
  add("plain", "false", "true");
  add("broken", "", "");
  EXPECT_EQ(count_auto_remove({scratch.path()}, Deadline(1s)).value_or(-1), 1);
}

}  // namespace
}  // namespace watchdog
