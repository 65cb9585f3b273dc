#include "checks/mounts/table_growth.h"

#include "base/text.h"
#include "checks/mounts/findings.h"
#include "checks/mounts/keys.h"
#include "checks/mounts/reasons.h"

namespace watchdog::mounts {
namespace {

Finding describe_table(const std::string& subject, const std::string& owner, const TableSize& size,
                       const TableLimits& limits) {
  Finding finding = make_finding(
      reasons::MountTableGrowing, cat("mount-table/", subject),
      cat(owner, " has ", count_of(size.total, "mount")),
      "find what mounts without unmounting; a table that doubles comes from a restarting container with "
      "Bidirectional mounts that overlap");
  if (size.tallest_stack > limits.stack) {
    finding.path = size.stacked_at;
    finding.message += cat(", ", size.tallest_stack, " of them stacked on ", printable(size.stacked_at));
  }
  return finding;
}

}  // namespace

TableLimits table_limits(const Policy& policy) {
  return {.total = static_cast<std::size_t>(policy.number(keys::max_mounts)),
          .stack = static_cast<std::size_t>(policy.number(keys::max_stack))};
}

std::size_t TableGrowth::record_growth(std::size_t unrelated, const Context& context) {
  while (!lows_.empty() && lows_.back().unrelated >= unrelated) lows_.pop_back();
  lows_.push_back({context.now, unrelated});
  const Duration window = context.policy.duration(keys::growth_window);
  while (context.now - lows_.front().time > window) lows_.pop_front();
  return unrelated - lows_.front().unrelated;
}

std::vector<Finding> TableGrowth::diagnose(const Survey& survey, const Context& context) {
  const TableLimits limits = table_limits(context.policy);
  const std::size_t growth = record_growth(survey.size.unrelated, context);
  const bool grows = growth > static_cast<std::size_t>(context.policy.number(keys::max_growth));
  if (grows || is_oversized(survey.size, limits)) {
    Finding finding = describe_table("host", "the host", survey.size, limits);
    if (grows) finding.message += cat(", and has gained ", growth, " in ", context.now - lows_.front().time);
    // Every namespace that follows the host has grown with it.
    return {finding};
  }

  std::vector<Finding> findings;
  for (const ForeignNamespace& foreign : survey.foreign_namespaces) {
    if (!is_oversized(foreign.size, limits)) continue;
    const std::string owner = describe(foreign, PodDirectory(context.node));
    findings.push_back(describe_table(cat(foreign.entrance.id), owner, foreign.size, limits));
    findings.back().pid = foreign.occupant.process.pid;
    findings.back().container = foreign.occupant.container;
  }
  return findings;
}

}  // namespace watchdog::mounts
