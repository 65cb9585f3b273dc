#include "checks/resources/reservation_watch.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "checks/resources/keys.h"
#include "checks/resources/reasons.h"
#include "checks/resources/usage.h"

namespace watchdog::resources {
namespace {

constexpr Duration retry_period = 1min;
constexpr Duration longest_cpu_average = 1min;
constexpr std::string_view run_reserve =
    "run `runtime-watchdog reserve` for values that fit what this node uses";

}  // namespace

void ReservationWatch::advance(Context& context) {
  const std::optional<Kubelet>& kubelet = context.node.kubelet;
  // A kubelet inside k3s has no command line to read.
  if (!kubelet || kubelet->embedded) {
    reservations_ = reservations_in_policy(context.policy);
    read_for_.reset();
    return;
  }
  // The kubelet reads its files only when it starts, and so do we.
  if (kubelet->process.pid == 0 || probe_.running()) return;
  if (read_for_ == kubelet->process && !(probe_.error() && probe_.due(context, retry_period))) return;
  read_for_ = kubelet->process;
  probe_.start(context, {kubelet->arguments, kubelet->working_dir},
               context.settings(checks::resources).timeout,
               [this, logged = problem()](Context& later, const Result<Reservations>& reply) {
                 if (reply) {
                   reservations_ = *reply;
                   for (const std::string& note : reply->notes) later.log(LogLevel::warning, note);
                 } else if (problem() != logged) {
                   later.log(LogLevel::warning, problem());
                 }
               });
}

std::string ReservationWatch::problem() const {
  return probe_.error() ? "cannot read the kubelet's reservations: " + probe_.error()->message : "";
}

void ReservationWatch::compare(const Context& context, const Shares& use, Duration elapsed) {
  const Policy& policy = context.policy;
  const Shares& reserved = reservations_.reserved;
  // CPU use comes in bursts, so it is averaged; else one quiet sample would start the count again.
  const Duration average = std::min(longest_cpu_average, policy.duration(keys::exceeded_for) / 4);
  const double cpu_weight = elapsed >= average ? 1 : to_seconds(elapsed) / to_seconds(average);

  for (std::size_t i = 0; i < all_figures().size(); ++i) {
    const Figure& figure = all_figures()[i];
    const auto amount = figure.resource.amount;
    if (figure(reserved) == 0 || (amount == &Amounts::cpu && elapsed == 0s)) {
      accounts_.erase(i);
      continue;
    }
    // OpenShift sets systemReserved alone, and means it for everything. EKS sets kubeReserved alone, and does
    // not.
    const bool covers_all = !reservations_.from_policy && reserved.kube.*amount == 0;
    const auto used = static_cast<double>(covers_all ? use.kube.*amount + use.system.*amount : figure(use));
    Account& account = accounts_.try_emplace(i, Account{.used = used}).first->second;
    account.used += (used - account.used) * (amount == &Amounts::cpu ? cpu_weight : 1);

    const std::int64_t percent =
        policy.number(keys::exceeded_percent) - (account.finding ? policy.number(keys::hysteresis) : 0);
    account.over.update(
        account.used * 100 > static_cast<double>(figure(reserved)) * static_cast<double>(percent),
        context.now);
    account.finding.reset();
    if (account.over.has_lasted(context.confirmation(policy.duration(keys::exceeded_for)), context.now))
      account.finding = exceeded_finding(figure, account, covers_all, context.now);
  }
}

Finding ReservationWatch::exceeded_finding(const Figure& figure, const Account& account, bool covers_all,
                                           Time now) const {
  const Resource& resource = figure.resource;
  const std::string_view users = covers_all ? "the container daemons and the rest of the system"
                                 : figure.share.amounts == &Shares::kube ? "the container daemons"
                                                                         : "the system's services";
  const std::string source = reservations_.from_policy ? "the policy" : cat(figure.share.name, "Reserved");
  std::string message =
      cat(users, " use ", format_amount(resource, std::llround(account.used)), " of ", resource.name,
          ", and ", source, " sets aside ", format_amount(resource, figure(reservations_.reserved)));
  if (now > account.over.since) message += cat("; it has been too little for ", now - account.over.since);
  Finding finding =
      make_finding(reasons::ReservationExceeded, cat("reservation/", figure.share.name, "/", resource.name),
                   message, std::string(run_reserve));
  finding.cause = join(reservations_.notes, "; ");
  finding.since = account.over.since;
  return finding;
}

void ReservationWatch::report(Report& report) const {
  const auto& [kube, system] = reservations_.reserved;
  if (!reservations_.from_policy && kube.cpu + kube.memory + system.cpu + system.memory == 0) {
    report.findings.push_back(make_finding(reasons::ReservationMissing, "reservation",
                                           "the kubelet reserves no CPU and no memory, so pods may take all "
                                           "that the runtime and the kubelet need",
                                           std::string(run_reserve)));
    report.findings.back().cause = join(reservations_.notes, "; ");
  }
  for (const auto& [index, account] : accounts_) {
    if (account.finding) report.findings.push_back(*account.finding);
  }
  if (probe_.error())
    report.gaps.push_back({"check-off", problem(), "mend the kubelet's configuration, or let root read it"});
}

}  // namespace watchdog::resources
