#include <algorithm>

#include "base/text.h"
#include "checks/exec/checks.h"
#include "checks/exec/keys.h"
#include "checks/exec/requests.h"
#include "checks/list/reasons.h"

namespace watchdog::exec {
namespace {

std::vector<Daemon> daemons_of(const NodeView& node) {
  std::vector<Daemon> daemons;
  daemons.reserve(node.runtimes.size());
  for (const Runtime& runtime : node.runtimes) {
    daemons.push_back({runtime.name, runtime.endpoint.kind, runtime.process, runtime.state_dir});
  }
  return daemons;
}

class VersionCheck final : public Check {
 public:
  CheckInfo info() const override { return checks::list; }

  void advance(Context& context) override {
    if (context.node.runtimes.empty()) return;
    std::vector<Daemon> daemons = daemons_of(context.node);
    // An upgrade restarts the daemon.
    if (!context.once && !cadence_.running() && daemons != daemons_) cadence_.hurry();
    if (!cadence_.begin(context, context.policy.duration(keys::version_period))) return;
    daemons_ = std::move(daemons);
    context.ask(VersionsRequest{daemons_}, "versions", 4s,
                [this](Context& later, const Result<Versions>& reply) {
                  cadence_.finish();
                  const std::string trouble = reply ? shorten(join(reply->known.mistakes, "; "), 1000)
                                                    : cat("cannot compare versions: ", reply.error().message);
                  if (!trouble.empty() && trouble != trouble_) later.log(LogLevel::warning, trouble);
                  trouble_ = trouble;
                  if (reply) versions_ = *reply;
                });
  }

  void report(const Context& context, Report& report) const override {
    if (!trouble_.empty()) report.checks.push_back({.check = info(), .detail = trouble_, .idle = true});
    std::set<std::string> reported;
    for (const Installed& program : installed(context.node)) {
      const BadVersion* bad = versions_.known.find(program.component, program.version);
      if (bad == nullptr) continue;
      std::string subject = cat("version/", program.component, '/', bad->version);
      if (!reported.insert(subject).second) continue;
      Finding finding =
          make_finding(reasons::KnownBadVersion, std::move(subject),
                       cat(program.component, ' ', program.version, " is known to be bad: ", bad->problem),
                       cat("install another version of ", program.component, "; see ", bad->source));
      finding.runtime = program.runtime;
      finding.path = program.path;
      report.findings.push_back(std::move(finding));
    }
  }

  bool settled(const Context& context) const override {
    return context.node.discovered && (context.node.runtimes.empty() || cadence_.has_finished());
  }

 private:
  std::vector<Installed> installed(const NodeView& node) const {
    std::vector<Installed> programs = versions_.oci_runtimes;
    for (const Runtime& runtime : node.runtimes) {
      const bool asked = std::any_of(programs.begin(), programs.end(), [&](const Installed& program) {
        return program.runtime == runtime.name;
      });
      if (!asked) programs.push_back({runtime.name, "runc", runtime.runc_version});
      programs.push_back({runtime.name, std::string(name_of(runtime.endpoint.kind)), runtime.version});
    }
    return programs;
  }

  Cadence cadence_;
  std::vector<Daemon> daemons_;
  Versions versions_;
  std::string trouble_;
};

}  // namespace

std::unique_ptr<Check> make_version_check() {
  return std::make_unique<VersionCheck>();
}

}  // namespace watchdog::exec
