#include "checks/resources/holder_search.h"

#include "checks/resources/usage.h"

namespace watchdog::resources {
namespace {

using Kind = LimitUsage::Kind;

// The searches get rarer, since a disk can stay nearly full for weeks.
constexpr Duration first_period = 10s;
constexpr Duration period_while_used_up = 1min;
constexpr Duration period_while_low = 10min;
constexpr Duration search_timeout = 4s;

}  // namespace

std::vector<Folder> watched_folders(const NodeView& node) {
  std::vector<Folder> folders;
  for (const Runtime& runtime : node.runtimes) {
    folders.push_back({runtime.root_dir, runtime.name});
    folders.push_back({runtime.state_dir, runtime.name});
  }
  if (node.kubelet) {
    folders.push_back({node.kubelet->settings.root_dir, std::string(kubelet_name)});
    folders.push_back({"/var/log/pods", ""});
  }
  std::erase_if(folders, [](const Folder& folder) { return folder.path.empty(); });
  return folders;
}

std::string describe_holders(const std::vector<Holder>& holders, Kind kind, const NodeView& node) {
  std::vector<std::string> parts;
  parts.reserve(holders.size());
  for (const Holder& holder : holders)
    parts.push_back(cat(describe(holder.who, node), " (", format_use(kind, holder.amount), ")"));
  return parts.empty()
             ? ""
             : cat(kind == Kind::disk_bytes ? "most is" : "most are", " held by ", join(parts, ", "));
}

void HolderSearch::advance(Context& context, const LimitUsage& usage, bool used_up) {
  if (used_up && !used_up_) period_ = 0s;
  used_up_ = used_up;
  if (probe_.running() || (period_ > 0s && !probe_.due(context, period_))) return;
  period_ = std::clamp(2 * period_, first_period, used_up ? period_while_used_up : period_while_low);

  HoldersRequest request{.limit = usage.kind, .place = usage.place, .folders = watched_folders(context.node)};
  for (const Daemon& daemon : running_daemons(context.node)) {
    if (daemon.name == usage.place) request.daemon = daemon.process.pid;
  }
  probe_.start(context, request, search_timeout, [this](Context& later, const Result<Holders>& found) {
    if (found) compare(later.now, found->files);
  });
}

// Growth counts from the first sighting, because nothing grows any more once the disk is full.
void HolderSearch::compare(Time now, const std::vector<Holder>& files) {
  std::map<std::string, Sighting> seen;
  double best_rate = 0;
  fastest_.reset();
  for (const Holder& file : files) {
    const auto known = first_seen_.find(file.who.name);
    const bool shrank_or_new = known == first_seen_.end() || file.amount < known->second.amount;
    const Sighting first = seen[file.who.name] = shrank_or_new ? Sighting{now, file.amount} : known->second;
    const double rate = static_cast<double>(file.amount - first.amount) / to_seconds(now - first.time + 1ms);
    if (rate <= best_rate) continue;
    best_rate = rate;
    fastest_ = Holder{file.who, file.amount - first.amount};
    fastest_took_ = now - first.time;
  }
  first_seen_ = std::move(seen);
}

void HolderSearch::explain(Finding& finding, const LimitUsage& usage, const NodeView& node) const {
  const Holders found = probe_.reply().value_or(Holders{});
  if (found.holders.empty()) return;
  const bool bytes = usage.kind == Kind::disk_bytes;
  std::vector<std::string> parts;
  if (fastest_) {
    parts.push_back(cat(bytes ? "the fastest-growing file is " : "the fastest-growing folder is ",
                        describe(fastest_->who, node), " (", format_use(usage.kind, fastest_->amount),
                        " more in ", fastest_took_, ")"));
  }
  if (!found.files.empty()) {
    const Holder& largest = found.files.front();
    parts.push_back(cat(bytes ? "the largest file is " : "the folder with most entries is ",
                        describe(largest.who, node), " (", format_use(usage.kind, largest.amount), ")"));
  }
  // Where one file is nearly all that its holder has, the holders would only repeat it.
  const bool repeats = !found.files.empty() && found.files.front().amount > found.holders.front().amount / 2;
  (repeats ? finding.evidence : parts).push_back(describe_holders(found.holders, usage.kind, node));
  if (found.total < usage.used / 2) {
    parts.push_back(cat("the search ", found.complete ? "" : "reached its limit and ", "accounts for only ",
                        format_use(usage.kind, found.total), ", so look elsewhere too"));
  }
  finding.cause = join(parts, "; ");
}

}  // namespace watchdog::resources
