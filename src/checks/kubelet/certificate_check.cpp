#include <utility>

#include "base/text.h"
#include "checks/kubelet/certificate.h"
#include "checks/kubelet/keys.h"
#include "checks/kubelet/reasons.h"
#include "checks/pods/keys.h"
#include "engine/probe.h"

namespace watchdog::kubelet {
namespace {

constexpr Duration calm_period = 10min;

class CertificateCheck : public Check {
 public:
  CheckInfo info() const override { return checks::kubelet; }

  void advance(Context& context) override {
    const std::optional<Kubelet>& kubelet = context.node.kubelet;
    if (!kubelet || kubelet->settings.kubeconfig.empty() ||
        pods::access_of(context.policy) == pods::Access::off)
      return read_at_.reset();
    if (std::exchange(process_, kubelet->process) != kubelet->process) certificate_.hurry();
    const std::optional<Validity>& validity = certificate_.reply();
    const CheckPolicy settings = context.settings(checks::kubelet);
    const bool unsure =
        context.node.api.lease_renewed != true || (validity && is_overdue(context, *validity, context.wall));
    if (!certificate_.due(context, unsure ? settings.period : calm_period)) return;
    certificate_.start(context, {kubelet->settings.kubeconfig}, settings.timeout,
                       [this](Context& later, const Result<Validity>& read) {
                         // Any other failure to read it does not show that it has been replaced.
                         if (read.failed_with(ErrorKind::not_found)) read_at_.reset();
                         if (read) read_at_ = later.wall;
                       });
  }

  // It judges by the time of the last read, since the kubelet may have replaced the file since.
  void report(const Context& context, Report& report) const override {
    const std::optional<Validity>& validity = certificate_.reply();
    const std::optional<Kubelet>& kubelet = context.node.kubelet;
    if (!kubelet || !validity || !read_at_ || !is_overdue(context, *validity, *read_at_)) return;
    const bool expired = *read_at_ > validity->until;
    Finding finding = make_finding(
        reasons::KubeletCertificateExpired, "certificate",
        cat("the kubelet's client certificate ",
            expired ? "expired at " : "has not been rotated, and expires at ", format_utc(validity->until)),
        expired ? "check the node's clock; if it is right, issue a new certificate or join the node again"
                : "look for a pending request with `kubectl get csr`, and check rotateCertificates");
    finding.path = kubelet->settings.kubeconfig;
    if (!expired) finding.severity = Severity::warning;
    report.findings.push_back(std::move(finding));
  }

  bool settled(const Context& context) const override {
    return context.node.discovered && !certificate_.running();
  }

 private:
  static bool is_overdue(const Context& context, const Validity& validity, WallTime time) {
    const Duration allowed = (validity.until - validity.from) / 100 * context.policy.number(overdue_key);
    return time > validity.until || time > validity.from + allowed;
  }

  Probe<CertificateProbe> certificate_;
  std::optional<WallTime> read_at_;
  ProcessId process_;
};

}  // namespace

std::unique_ptr<Check> make_certificate_check() {
  return std::make_unique<CertificateCheck>();
}

}  // namespace watchdog::kubelet
