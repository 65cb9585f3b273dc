#include <gmock/gmock.h>

#include <utility>

#include "../sim/simulation.h"
#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/starts/probes/probes.h"
#include "checks/starts/reasons.h"

namespace watchdog::starts {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class DockerList : public Check {
 public:
  CheckInfo info() const override { return checks::list; }
  void advance(Context& context) override {
    context.node.runtimes = {{.name = "docker"}};
    Runtime& docker = context.node.runtimes[0];
    docker.endpoint.kind = RuntimeKind::docker;
    docker.root_dir = "/var/lib/docker";
    docker.health = Health::answering;
  }
  void report(const Context&, Report&) const override {}
  bool settled(const Context&) const override { return true; }

  static void add(Modules& modules) { modules.checks.push_back(std::make_unique<DockerList>()); }
};

// A Docker host on which the image "job" has run, and where no failed container is left.
struct Host : Simulation {
  Host() : Simulation({DockerList::add, add_starts_module}) {
    next.images_run = {"job"};
    on<DockerScan>([this](const DockerScan&) -> Result<Scan> { return std::exchange(next, {}); });
    on<DockerWatch>([this](const DockerWatch&) -> Result<Scan> { return std::exchange(created, {}); });
    run_for(5s);
  }

  // Fails every 15 s for three minutes.
  void keep_failing(PodStage stage, const std::string& text, const std::string& image = "job",
                    const std::string& host_config = "{}") {
    const Json config =
        *Json::parse(cat(R"({"Path":"sh","Config":{"User":"app","Image":")", image, R"("}})"));
    for (int attempt = 10; attempt < 22; ++attempt) {
      const std::string id =
          stage == PodStage::create ? std::string(64, '0') : cat(std::string(62, 'a'), attempt);
      next.errors.push_back({.uid = id, .stage = stage, .text = text, .first = now(), .last = now()});
      if (stage == PodStage::start) {
        next.specs[id] = {.settings_lost = true, .containers = {{.image = image}}};
        created.specs = {{id, parse_docker_container(config, *Json::parse(host_config))}};
      }
      run_for(15s);
    }
  }

  Scan next;
  Scan created;
};

TEST(DockerStarts, CreationsThatFailOnDockersOwnFilesCountUntilTheyStop) {
  Host host;
  host.keep_failing(PodStage::create, "mount to /var/lib/docker/overlay2/12-init/merged: no such file");
  EXPECT_THAT(host.reasons(), ElementsAre(reasons::PodsCannotStart));
  host.run_for(2min);
  EXPECT_THAT(host.reasons(), IsEmpty());
}

TEST(DockerStarts, CreationsThatFailOnWhatTheCallerChoseDoNot) {
  for (const char* text :
       {"--storage-opt is not supported", "mount :/x:/var/lib/docker/volumes/v/_data: refused",
        "file exists /var/lib/docker/overlay2/12/merged/etc/passwd"}) {
    Host host;
    host.keep_failing(PodStage::create, text);
    EXPECT_THAT(host.incidents(), IsEmpty()) << text;
  }
}

TEST(DockerStarts, RemovedContainersCountIfTheyWerePlainAndTheirImageHasRun) {
  Host host;
  host.keep_failing(PodStage::start, "odd");
  EXPECT_THAT(host.reasons(), ElementsAre(reasons::PodsCannotStart));
}

TEST(DockerStarts, RemovedContainersDoNotCountIfTheyMayBeAtFault) {
  Host new_image;
  new_image.keep_failing(PodStage::start, "odd", "new");
  Host device;
  device.keep_failing(PodStage::start, "odd", "job", R"({"DeviceRequests":[{"Count":1}]})");
  Host user;
  user.keep_failing(PodStage::start, "unable to find user app: no matching entries");
  Host unseen;
  unseen.on<DockerWatch>([](const DockerWatch&) -> Result<Scan> { return Scan{}; });
  unseen.keep_failing(PodStage::start, "odd");
  for (const Host* host : {&new_image, &device, &user, &unseen}) EXPECT_THAT(host->incidents(), IsEmpty());
}

TEST(DockerStarts, AnIdleHostIsNotWatched) {
  Host host;
  host.run_for(1h);
  EXPECT_EQ(host.count(DockerWatch::kind), 0);
  EXPECT_LE(host.count(DockerScan::kind), 62);
}

}  // namespace
}  // namespace watchdog::starts
