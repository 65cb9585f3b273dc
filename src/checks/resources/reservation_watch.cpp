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

Finding missing_finding(const Reservations& reservations) {
  Finding finding =
      make_finding(reasons::ReservationMissing, "reservation",
                   "the kubelet reserves no CPU and no memory, so pods may take all that the runtime and "
                   "the kubelet need",
                   std::string(run_reserve));
  finding.cause = join(reservations.notes, "; ");
  return finding;
}

Gauge gauge(std::string_view what, std::string help, const Figure& figure, std::int64_t amount) {
  const bool cpu = figure.resource.amount == &Amounts::cpu;
  return {.name = cat("reservation_", what, "_", cpu ? "cpu_cores" : figure.resource.json_name),
          .help = std::move(help),
          .labels = {{"reservation", std::string(figure.share.name)}},
          .value = static_cast<double>(amount) / (cpu ? 1000 : 1)};
}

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
  const bool retry = !problem_.empty() && !context.once && context.now >= retry_at_;
  if (kubelet->process.pid != 0 && !reading_ && (read_for_ != kubelet->process || retry)) {
    read_reservations(context, *kubelet);
  }
}

void ReservationWatch::read_reservations(Context& context, const Kubelet& kubelet) {
  reading_ = true;
  read_for_ = kubelet.process;
  context.ask(
      ReservationsRequest{kubelet.arguments, kubelet.working_dir}, "",
      context.settings(checks::resources).timeout, [this](Context& later, Result<Reservations> reply) {
        reading_ = false;
        if (reply) {
          reservations_ = std::move(*reply);
          problem_.clear();
          for (const std::string& note : reservations_.notes) later.log(LogLevel::warning, note);
          return;
        }
        const std::string problem = "cannot read the kubelet's reservations: " + reply.error().message;
        if (problem != problem_) later.log(LogLevel::warning, problem);
        problem_ = problem;
        retry_at_ = later.now + retry_period;
      });
}

void ReservationWatch::observe(Context& context, const Shares& use, const Shares& contended,
                               Duration elapsed) {
  use_ = use;
  // CPU use comes in bursts, so it is averaged; else one quiet sample would start the count again.
  const Duration average = std::min(longest_cpu_average, context.policy.duration(keys::exceeded_for) / 4);
  const double cpu_weight = elapsed >= average ? 1 : to_seconds(elapsed) / to_seconds(average);

  for (std::size_t i = 0; i < all_figures().size(); ++i) {
    const Figure& figure = all_figures()[i];
    const auto amount = figure.resource.amount;
    const Shares& reserved = reservations_.reserved;
    if (figure(reserved) == 0) {
      accounts_.erase(i);
      continue;
    }
    // OpenShift sets systemReserved alone, and means it for everything. EKS sets kubeReserved alone, and does
    // not.
    const bool covers_all = !reservations_.from_policy && reserved.kube.*amount == 0;
    const auto used = static_cast<double>(covers_all ? contended.kube.*amount + contended.system.*amount
                                                     : figure(contended));
    Account& account = accounts_.try_emplace(i, Account{.used = used}).first->second;
    account.used += (used - account.used) * (amount == &Amounts::cpu ? cpu_weight : 1);
    account.reserved = figure(reserved);
    account.users = covers_all ? "the container daemons and the rest of the system"
                    : figure.share.amounts == &Shares::kube ? "the container daemons"
                                                            : "the system's services";
    judge(context, account);
  }
}

void ReservationWatch::judge(const Context& context, Account& account) const {
  std::int64_t threshold = context.policy.number(keys::exceeded_percent);
  if (account.exceeded) threshold -= context.policy.number(keys::hysteresis);
  if (account.used * 100 <= static_cast<double>(account.reserved) * static_cast<double>(threshold)) {
    account.over_since.reset();
  } else if (!account.over_since) {
    account.over_since = context.now;
  }
  account.exceeded = account.over_since && (context.once || context.now - *account.over_since >=
                                                                context.policy.duration(keys::exceeded_for));
}

Finding ReservationWatch::exceeded_finding(const Context& context, const Figure& figure,
                                           const Account& account) const {
  const Resource& resource = figure.resource;
  const std::string source = reservations_.from_policy ? "the policy" : cat(figure.share.name, "Reserved");
  std::string message =
      cat(account.users, " use ", format_amount(resource, std::llround(account.used)), " of ", resource.name,
          ", and ", source, " sets aside ", format_amount(resource, account.reserved));
  if (!context.once && account.over_since) {
    message += cat("; it has been too little for ", context.now - *account.over_since);
  }
  Finding finding =
      make_finding(reasons::ReservationExceeded, cat("reservation/", figure.share.name, "/", resource.name),
                   message, std::string(run_reserve));
  finding.cause = join(reservations_.notes, "; ");
  finding.since = account.over_since;
  return finding;
}

void ReservationWatch::report(const Context& context, Report& report) const {
  const Shares& reserved = reservations_.reserved;
  const auto is_empty = [](const Amounts& amounts) { return amounts.cpu == 0 && amounts.memory == 0; };
  if (!reservations_.from_policy && is_empty(reserved.kube) && is_empty(reserved.system)) {
    report.findings.push_back(missing_finding(reservations_));
  }
  for (const auto& [index, account] : accounts_) {
    if (account.exceeded) report.findings.push_back(exceeded_finding(context, all_figures()[index], account));
  }
  if (!problem_.empty()) {
    report.gaps.push_back({"check-off", problem_, "mend the kubelet's configuration, or let root read it"});
  }
  if (!use_) return;
  for (const Figure& figure : all_figures()) {
    report.gauges.push_back(
        gauge("used", "What the daemons under a reservation use.", figure, figure(*use_)));
    if (figure(reserved) > 0)
      report.gauges.push_back(gauge("configured", "What is reserved.", figure, figure(reserved)));
  }
}

}  // namespace watchdog::resources
