#pragma once

#include <map>

#include "checks/resources/requests.h"
#include "engine/probe.h"

namespace watchdog::resources {

// Reads what is reserved, and compares it with what is used.
class ReservationWatch {
 public:
  void advance(Context& context);
  // `elapsed` is the time since the sample before, or 0 for the first, which has no rate of CPU.
  void compare(const Context& context, const Shares& use, Duration elapsed);
  void report(Report& report) const;

  bool reading() const { return probe_.running(); }
  const Reservations& reservations() const { return reservations_; }
  std::string problem() const;

 private:
  // The use of one reservation of one resource.
  struct Account {
    double used = 0;
    Streak over;
    std::optional<Finding> finding;
  };

  Finding exceeded_finding(const Figure& figure, const Account& account, bool covers_all, Time now) const;

  Probe<ReservationsRequest> probe_;
  std::optional<ProcessId> read_for_;
  Reservations reservations_{.from_policy = true};
  std::map<std::size_t, Account> accounts_;  // By index into all_figures().
};

}  // namespace watchdog::resources
