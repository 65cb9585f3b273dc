#include "checks/resources/limit_watch.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "checks/resources/keys.h"
#include "checks/resources/reasons.h"

namespace watchdog::resources {
namespace {

using Kind = LimitUsage::Kind;

constexpr Duration trend_spacing = 30s;
constexpr std::size_t trend_points = 20;
constexpr Duration longest_forecast = 24h * 30;
constexpr std::int64_t count_margin = 16;

struct KindInfo {
  Reason reason;
  const Key* warning;
  std::string_view subject;
  std::string_view noun;  // The place follows it.
  std::string_view remedy;
};

// In the order of LimitUsage::Kind.
constexpr std::array kinds{
    KindInfo{
        reasons::DiskFull, &keys::disk_warning, "disk", "the disk space of",
        "remove unused images and old logs, or grow the disk; a restart on a full disk can corrupt state"},
    KindInfo{reasons::DiskFull, &keys::disk_warning, "inodes", "the inodes of",
             "find the folder with many small files (du --inodes -x), and remove unused images"},
    KindInfo{reasons::PidsLow, &keys::pids_warning, "pids", "the PIDs allowed by",
             "find what makes so many processes or threads, and set the kubelet's podPidsLimit"},
    KindInfo{reasons::PidsLow, &keys::pids_warning, "pids", "the PIDs allowed by pids.max of",
             "raise TasksMax= of that unit or slice"},
    KindInfo{reasons::FdsLow, &keys::fds_warning, "fds", "the open files allowed by",
             "find the process that leaks files, or raise fs.file-max"},
    KindInfo{reasons::FdsLow, &keys::fds_warning, "fds", "the file descriptors of",
             "raise LimitNOFILE= of its unit; if it leaks them, a restart frees them"},
    KindInfo{reasons::InotifyLow, &keys::inotify_warning, "inotify", "the inotify instances allowed by",
             "raise that sysctl: every shim and many pods take an instance"},
    KindInfo{reasons::InotifyLow, &keys::inotify_warning, "inotify", "the inotify watches allowed by",
             "raise that sysctl, or stop the process that holds most"},
};

const KindInfo& info_of(const LimitUsage& usage) {
  return kinds.at(static_cast<std::size_t>(usage.kind));
}

double percent_used(const LimitUsage& usage) {
  return 100 * static_cast<double>(usage.used) / static_cast<double>(usage.limit);
}

// Its users free a little and take it again, so "used up" has a margin, and twice that to end.
std::int64_t margin_of(const LimitUsage& usage, bool used_up, const Policy& policy) {
  const std::int64_t usual =
      usage.kind == Kind::disk_bytes ? policy.number(keys::disk_full_below) : count_margin;
  const std::int64_t margin = std::min(usual, usage.limit / 100);
  return used_up ? 2 * margin + 1 : margin;
}

}  // namespace

void LimitWatch::observe(const Context& context, std::string_view probe,
                         const std::vector<LimitUsage>& limits, Duration max_age) {
  const Policy& policy = context.policy;
  std::set<std::string> subjects;
  for (const LimitUsage& usage : limits) {
    if (usage.limit <= 0) continue;
    const std::string subject =
        cat(info_of(usage).subject, usage.place.starts_with('/') ? "" : "/", usage.place);
    subjects.insert(subject);
    Tracked& tracked = tracked_[subject];
    tracked.probe = probe;
    tracked.usage = usage;
    tracked.seen = context.now;
    tracked.expires = context.now + max_age;

    const std::int64_t left = usage.limit - usage.used;
    const std::int64_t warning = policy.number(*info_of(usage).warning) -
                                 (tracked.level == Level::ample ? 0 : policy.number(keys::hysteresis));
    tracked.level = left <= margin_of(usage, tracked.level == Level::used_up, policy) ? Level::used_up
                    : percent_used(usage) >= static_cast<double>(warning)             ? Level::low
                                                                                      : Level::ample;
    tracked.used_up_for_root =
        left + usage.kept_for_root <= margin_of(usage, tracked.used_up_for_root, policy);
    if (tracked.trend.empty() || context.now - tracked.trend.back().first >= trend_spacing) {
      tracked.trend.emplace_back(context.now, usage.used);
      if (tracked.trend.size() > trend_points) tracked.trend.pop_front();
    }
  }
  std::erase_if(tracked_, [&](const auto& entry) {
    return entry.second.probe == probe && !subjects.contains(entry.first);
  });
}

void LimitWatch::advance(Context& context) {
  std::erase_if(tracked_, [&context](const auto& entry) {
    return entry.second.level != Level::ample && context.now > entry.second.expires;
  });
  for (auto& [subject, tracked] : tracked_) {
    // Counting inotify's use names its holders anyway.
    if (tracked.level == Level::ample || info_of(tracked.usage).reason == reasons::InotifyLow) {
      tracked.search.reset();
      continue;
    }
    if (!tracked.search) tracked.search.emplace(subject);
    tracked.search->advance(context, tracked.usage, tracked.level == Level::used_up);
  }
}

bool LimitWatch::is_searching() const {
  return std::ranges::any_of(
      tracked_, [](const auto& entry) { return entry.second.search && entry.second.search->running(); });
}

std::string LimitWatch::describe(const Tracked& tracked) {
  const LimitUsage& usage = tracked.usage;
  const std::int64_t left = std::max<std::int64_t>(usage.limit - usage.used, 0);
  std::string text = cat(std::lround(std::min(100.0, std::floor(percent_used(usage)))), "% of ",
                         info_of(usage).noun, " ", usage.place, " in use, with ",
                         format_use(usage.kind, left), " of ", format_use(usage.kind, usage.limit), " left");

  const auto& [then, used_then] = tracked.trend.front();
  if (tracked.level == Level::used_up || then == tracked.seen) return text;
  const auto growth = static_cast<double>(usage.used - used_then);
  if (growth <= 0) return text + "; it is not growing";
  const double seconds = static_cast<double>(left) / growth * to_seconds(tracked.seen - then);
  if (seconds > to_seconds(longest_forecast)) return text + "; at the present rate that lasts over a month";
  return cat(text, "; at the present rate that lasts ",
             Duration(std::chrono::seconds(std::llround(seconds))));
}

void LimitWatch::report(const Context& context, Report& report) const {
  for (const auto& [subject, tracked] : tracked_) {
    if (tracked.level == Level::ample) continue;
    const LimitUsage& usage = tracked.usage;
    const KindInfo& kind = info_of(usage);
    Finding finding = make_finding(kind.reason, subject, describe(tracked), std::string(kind.remedy));
    finding.severity = tracked.level == Level::used_up ? Severity::critical : Severity::warning;
    if (kind.reason == reasons::DiskFull) finding.path = usage.place;
    finding.cause = describe_holders(usage.holders, usage.kind, context.node);
    if (tracked.search) tracked.search->explain(finding, usage, context.node);
    if (usage.daemons.empty() || usage.kind == Kind::node_pids) {
      // The whole node is short, so no daemon is named.
    } else if (const Runtime* runtime = context.node.find_runtime(usage.daemons.front())) {
      finding.runtime = runtime->name;
      finding.unit = runtime->unit;
      if (usage.kind == Kind::own_fds) finding.pid = runtime->process.pid;
    } else if (context.node.kubelet) {
      finding.unit = context.node.kubelet->unit;
    }
    report.findings.push_back(std::move(finding));
  }
}

bool LimitWatch::is_low(const Reason& reason) const {
  return std::ranges::any_of(tracked_, [reason](const auto& entry) {
    return entry.second.level != Level::ample && info_of(entry.second.usage).reason == reason;
  });
}

void LimitWatch::update_shortages(const std::vector<DaemonUse>& daemons,
                                  std::map<std::string, std::string>& shortages) const {
  for (const auto& [subject, tracked] : tracked_) {
    if (tracked.level == Level::used_up && tracked.usage.kind == Kind::own_fds)
      shortages.erase(tracked.usage.place);
  }
  for (const auto& [subject, tracked] : tracked_) {
    const Reason reason = info_of(tracked.usage).reason;
    if (!tracked.used_up_for_root || (reason != reasons::DiskFull && reason != reasons::PidsLow)) continue;
    for (const std::string& daemon : tracked.usage.daemons) {
      // A daemon whose own threads took the PIDs gives them back when it is restarted.
      const auto use = std::ranges::find(daemons, daemon, &DaemonUse::name);
      if (reason == reasons::PidsLow && use != daemons.end() && use->threads > tracked.usage.used / 2)
        continue;
      shortages[daemon] = cat(name_of(reason), ": ", describe(tracked));
    }
  }
}

}  // namespace watchdog::resources
