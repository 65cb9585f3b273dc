#include "checks/kubelet/certificate.h"
#include "checks/kubelet/healthz.h"
#include "checks/kubelet/keys.h"
#include "checks/kubelet/lease.h"
#include "checks/kubelet/pleg.h"
#include "checks/kubelet/ready.h"
#include "checks/kubelet/reasons.h"
#include "checks/registry.h"

void watchdog::add_kubelet_module(Modules& modules) {
  using namespace kubelet;
  // In this order, since a part may leave a fault to one that has reported before it.
  for (const auto make :
       {make_certificate_check, make_healthz_check, make_pleg_check, make_lease_check, make_ready_check})
    modules.checks.push_back(make());
  modules.add({pleg_after_key, kubelet_patience_key, flap_count_key, flap_window_key, not_ready_after_key,
               exit_count_key, exit_window_key, stale_after_key, confirm_key, after_outage_key, max_delay_key,
               overdue_key});
  modules.add(reasons::of_kubelet);
}
