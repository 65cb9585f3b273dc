#pragma once

#include <map>

#include "checks/resources/requests.h"
#include "engine/check.h"

namespace watchdog::resources {

// Knows what is reserved, and compares it with what is used.
class ReservationWatch {
 public:
  void advance(Context& context);
  // `use` goes into the metrics, and `contended` is compared with the reservations.
  void observe(Context& context, const Shares& use, const Shares& contended, Duration elapsed);
  void report(const Context& context, Report& report) const;

  bool settled() const { return !reading_; }
  const Reservations& reservations() const { return reservations_; }
  const std::string& problem() const { return problem_; }

 private:
  // One reservation of one resource.
  struct Account {
    double used = 0;
    std::int64_t reserved = 0;
    std::string_view users;
    std::optional<Time> over_since;
    bool exceeded = false;
  };

  void read_reservations(Context& context, const Kubelet& kubelet);
  void judge(const Context& context, Account& account) const;
  Finding exceeded_finding(const Context& context, const Figure& figure, const Account& account) const;

  Reservations reservations_{.from_policy = true};
  std::optional<ProcessId> read_for_;
  bool reading_ = false;
  Time retry_at_{};
  std::string problem_;

  std::optional<Shares> use_;
  std::map<std::size_t, Account> accounts_;  // By index into all_figures().
};

}  // namespace watchdog::resources
