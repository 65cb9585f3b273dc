#include <gmock/gmock.h>

#include "../resources/scratch.h"
#include "checks/network/probes/cni_config.h"
#include "clients/kubernetes/formats.h"
#include "clients/unit_environment.h"

namespace watchdog {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(UnitEnvironment, GivesTheCommandThatSystemdWouldRun) {
  std::vector<std::string> environment = parse_environment_file(
      "# KUBEADM=no\n"
      "KUBEADM=\"--node-ip=10.0.0.1 \\\n  --v=2\"\n"
      "not an assignment\n"
      "ROOT = '/data/a b'\n"
      "EXTRA=\n");
  environment.insert(environment.begin(), {"CONFIG=--config=/c.yaml", "EXTRA=--replaced"});
  EXPECT_THAT(
      expand_variables({"kubelet", "$CONFIG", "$KUBEADM", "$EXTRA", "$UNSET", "--root-dir=${ROOT}/k", "${"},
                       environment),
      ElementsAre("kubelet", "--config=/c.yaml", "--node-ip=10.0.0.1", "--v=2", "--root-dir=/data/a b/k",
                  "${"));
}

TEST(NoProxy, IsReadAsGoReadsIt) {
  using kubernetes::bypasses_proxy;
  for (const char* list :
       {"*", "a, API.example.com", "example.com", ".example.com", "*.example.com", "api.example.com:6443"})
    EXPECT_TRUE(bypasses_proxy("api.example.com", 6443, list)) << list;
  for (const char* list : {"", "ample.com", ".api.example.com", "api.example.com:443", "0.0.0.0/0"})
    EXPECT_FALSE(bypasses_proxy("api.example.com", 6443, list)) << list;
  for (const char* list : {"10.1.2.3", "10.0.0.0/8", "10.1.2.3/32", "0.0.0.0/0"})
    EXPECT_TRUE(bypasses_proxy("10.1.2.3", 6443, list)) << list;
  for (const char* list : {"10.0.0.0/16", "10.0.0.0/33", "10.0.0.0/-1", "/8", "fd00::/8"})
    EXPECT_FALSE(bypasses_proxy("10.1.2.3", 6443, list)) << list;
  EXPECT_TRUE(bypasses_proxy("127.0.0.1", 6443, ""));
}

TEST(CniConfig, IsTheFirstFileAndOnlyIfTheRuntimeCouldUseIt) {
  const Scratch scratch;
  const std::string& root = scratch.path();
  const auto find = [&root] {
    const Result<std::string> found = network::find_cni_config({root + "/net.d", {root + "/bin"}});
    return found ? "found " + *found : found.error().message;
  };
  scratch.write("net.d/10-a.conflist.bak", "");
  EXPECT_THAT(find(), HasSubstr("no network configuration in"));
  scratch.write("net.d/10-a.conflist", R"({"name": "a", "plugins": [{"type": "bridge"}]})");
  EXPECT_THAT(find(), HasSubstr("the plugin bridge is not in"));
  scratch.write("bin/bridge", "");
  scratch.write("net.d/20-b.conf", "{");
  EXPECT_EQ(find(), "found " + root + "/net.d/10-a.conflist");
  scratch.write("net.d/05-c.conf", R"({"name": "a", "plugins": [{"type": "bridge"}]})");
  EXPECT_THAT(find(), HasSubstr("05-c.conf: a plugin has no \"type\""));
  scratch.write("net.d/00-d.json", "{\n");
  EXPECT_THAT(find(), HasSubstr("00-d.json: line 2"));
}

}  // namespace
}  // namespace watchdog
