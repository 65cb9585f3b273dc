#include "host/handlers.h"

#include "checks/kubelet/certificate.h"
#include "checks/kubelet/probes/probes.h"
#include "checks/registry.h"
#include "clients/kubernetes/formats.h"
#include "clients/kubernetes/kubeconfig.h"

namespace watchdog::kubelet {
namespace {

Result<Validity> read_validity(const CertificateProbe& request, Deadline /*deadline*/) {
  const auto config = kubernetes::read_kubeconfig(request.kubeconfig);
  if (!config) return config.error();
  const auto certificate = kubernetes::parse_certificate(config->server.tls_settings.certificate_pem);
  if (!certificate) return Error{ErrorKind::not_found, request.kubeconfig + " has no client certificate"};
  return Validity{certificate->not_before, certificate->not_after};
}

}  // namespace
}  // namespace watchdog::kubelet

void watchdog::add_kubelet_handlers(Handlers& handlers) {
  using namespace kubelet;
  handlers.add<HealthzProbe>(probe_healthz);
  handlers.add<RelistProbe>(probe_relist);
  handlers.add<HistoryProbe>(read_history);
  handlers.add<LeaseProbe>(probe_lease);
  handlers.add<CertificateProbe>(read_validity);
}
