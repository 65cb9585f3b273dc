#include "kubelet/reserve/render.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace watchdog::resources {
namespace {

using Row = std::vector<std::string>;

constexpr std::size_t plot_width = 48;

// The first column is aligned left, and the figures right.
std::string table(const std::vector<Row>& rows) {
  constexpr std::size_t figure_width = 13;
  std::size_t label_width = 24;
  for (const Row& row : rows) label_width = std::max(label_width, row.front().size());
  std::string text;
  for (const Row& row : rows) {
    text += row.front() + std::string(label_width - row.front().size(), ' ');
    for (std::size_t i = 1; i < row.size(); ++i) {
      text += std::string(figure_width - std::min(row[i].size(), figure_width - 1), ' ') + row[i];
    }
    text += '\n';
  }
  return text + '\n';
}

std::string cell(const Resource& resource, std::int64_t amount) {
  return amount == 0 ? "-" : format_amount(resource, amount);
}

std::string label(const Figure& figure) {
  return cat(figure.share.name, " ", figure.resource.name);
}

Row row_of(std::string name, const Amounts& amounts, std::int64_t Amounts::*left_out) {
  Row row{std::move(name)};
  for (const Resource& resource : all_resources) {
    if (resource.amount != left_out) row.push_back(cell(resource, amounts.*resource.amount));
  }
  return row;
}

std::string comparison(const Measurements& node, const Advice& advice) {
  std::vector<Row> rows{{"", "configured", "typical use", "peak use", "recommended"}};
  for (const Figure& figure : all_figures()) {
    const Resource& resource = figure.resource;
    const auto used = [&](const Shares& use) {
      return advice.measured ? format_amount(resource, figure(use)) : "-";
    };
    rows.push_back({label(figure), cell(resource, figure(node.reservations.reserved)), used(advice.typical),
                    used(advice.peak), cell(resource, figure(advice.recommended.value_or(Shares{})))});
  }
  return table(rows);
}

std::string daemons_now(const Measurements& node) {
  if (node.daemons.empty()) return "";
  std::vector<Row> rows{{"In use now", "cpu", "memory", "pids"}};
  for (const DaemonSample& daemon : node.daemons) {
    rows.push_back(row_of(printable(daemon.name), daemon.use, &Amounts::storage));
    if (daemon.shim_count == 0) continue;
    const std::string shims = count_of(static_cast<std::size_t>(daemon.shim_count), "shim");
    rows.push_back(row_of("  of which " + shims, daemon.shims, &Amounts::storage));
  }
  if (node.now) rows.push_back(row_of("the rest of the system", node.now->mean.system, &Amounts::storage));
  return table(rows);
}

std::string plots(const Measurements& node, bool unicode) {
  if (node.history.empty()) return "";
  std::string text = cat("Peaks over the last ", length_of(node.history), ", oldest first\n");
  for (const Figure& figure : all_figures()) {
    if (figure.resource.amount != &Amounts::cpu && figure.resource.amount != &Amounts::memory) continue;
    std::int64_t highest = 0;
    for (const HistoryEntry& entry : node.history) highest = std::max(highest, figure(entry.peak));
    std::string name = label(figure);
    name.resize(15, ' ');
    text += cat(name, plot(node.history, figure, plot_width, unicode), " to ",
                format_amount(figure.resource, highest), "\n");
  }
  return text + '\n';
}

std::string formulas_and_allocatable(const Measurements& node, const Advice& advice) {
  std::vector<Row> formulas{
      {cat("Formulas, for ", node.reservations.max_pods, " pods"), "cpu", "memory", "storage"}};
  for (const Formula& formula : advice.formulas) {
    formulas.push_back(row_of(std::string(formula.provider), formula.kube, &Amounts::pids));
  }
  std::vector<std::string> thresholds;
  thresholds.reserve(node.reservations.eviction_hard.size());
  for (const auto& [signal, threshold] : node.reservations.eviction_hard)
    thresholds.push_back(cat(signal, "<", threshold));
  return cat(
      table(formulas),
      table({{"Allocatable", "cpu", "memory", "storage"},
             row_of("capacity", node.capacity.total, &Amounts::pids),
             row_of("as configured", allocatable(node, node.reservations.reserved), &Amounts::pids),
             row_of("as recommended", advice.recommended ? allocatable(node, *advice.recommended) : Amounts{},
                    &Amounts::pids)}),
      "Hard eviction: ", thresholds.empty() ? "none" : join(thresholds, ", "), "\n");
}

std::string basis(const Measurements& node, const Advice& advice) {
  if (!advice.measured) {
    return "There is no history and no daemon to measure, so the advice is the EKS formula and a fixed share "
           "for the system.\n";
  }
  if (!advice.recommended) return "There is no advice yet:\n  " + join(advice.missing, "\n  ") + "\n";
  const std::string projection =
      !advice.per_pod ? ""
                      : cat("projected to ", node.reservations.max_pods, " pods at ", advice.per_pod->cpu,
                            "m and ", format_bytes(advice.per_pod->memory), " each, ");
  return cat("The advice rests on ", length_of(node.history), " of history: its peaks, ", projection,
             "plus 25%.\n");
}

std::string format_quantity(const Resource& resource, std::int64_t amount) {
  if (resource.amount == &Amounts::cpu) return cat(amount, "m");
  if (resource.amount == &Amounts::pids || amount % mib != 0) return cat(amount);
  return amount % gib == 0 && amount > 0 ? cat(amount / gib, "Gi") : cat(amount / mib, "Mi");
}

std::vector<std::pair<std::string_view, std::string>> quantities(const Amounts& amounts) {
  std::vector<std::pair<std::string_view, std::string>> pairs;
  for (const Resource& resource : all_resources) {
    const std::int64_t amount = amounts.*resource.amount;
    if (resource.amount != &Amounts::pids || amount > 0)
      pairs.emplace_back(resource.name, format_quantity(resource, amount));
  }
  return pairs;
}

std::string to_paste(const Measurements& node, const Shares& values) {
  const Reservations& reservations = node.reservations;
  std::string text;
  if (reservations.from_policy) {
    const Amounts& kube = values.kube;
    text = cat(
        "\n# With no kubelet, state the reservation in the watchdog's policy:\n[Check "
        "resources]\nReservedMillicores=",
        kube.cpu, "\nReservedMemory=", kube.memory / mib, "M\nReservedStorage=", kube.storage / mib, "M\n");
  }
  const std::string place = reservations.drop_in_folder.empty()
                                ? "90-reserved.conf in a folder that you give the kubelet with --config-dir"
                                : printable(reservations.drop_in_folder) + "/90-reserved.conf";
  return cat(text, "\n# Save as ", place, ", and restart the kubelet:\n", format_drop_in(values),
             "\n# Or as flags:\n", format_flags(values), "\n");
}

Json to_json(const Amounts& amounts) {
  Json json = Json::object();
  for (const Resource& resource : all_resources) {
    if (resource.amount != &Amounts::pids) json.set(resource.json_name, amounts.*resource.amount);
  }
  return json;
}

Json to_json(const Shares& shares) {
  return Json::object().set("kube", to_json(shares.kube)).set("system", to_json(shares.system));
}

Json pids_to_json(const Shares& shares) {
  return Json::object().set("kube", shares.kube.pids).set("system", shares.system.pids);
}

Json to_json(const std::map<std::string, std::string>& pairs) {
  Json json = Json::object();
  for (const auto& [key, value] : pairs) json.set(key, value);
  return json;
}

Json running_to_json(const Amounts& use) {
  return Json::object().set("cpu_millicores", use.cpu).set("memory_bytes", use.memory).set("pids", use.pids);
}

Json to_json(const DaemonSample& daemon) {
  Json json = running_to_json(daemon.use);
  json.set("name", daemon.name).set("cpu_seconds", to_seconds(daemon.cpu_time));
  if (!daemon.cgroup.starts_with("/#")) json.set("cgroup", daemon.cgroup);
  if (daemon.shim_count > 0) json.set("shims", running_to_json(daemon.shims).set("count", daemon.shim_count));
  return json;
}

}  // namespace

std::string format_drop_in(const Shares& reserved) {
  std::string text = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
  for (const Share& share : all_shares) {
    text += cat(share.name, "Reserved:\n");
    for (const auto& [name, quantity] : quantities(reserved.*share.amounts))
      text += cat("  ", name, ": \"", quantity, "\"\n");
  }
  return text;
}

std::string format_flags(const Shares& reserved) {
  std::vector<std::string> flags;
  for (const Share& share : all_shares) {
    std::vector<std::string> pairs;
    for (const auto& [name, quantity] : quantities(reserved.*share.amounts))
      pairs.push_back(cat(name, "=", quantity));
    flags.push_back(cat("--", share.name, "-reserved=", join(pairs, ",")));
  }
  return join(flags, " ");
}

std::string render_text(const Measurements& node, const Advice& advice, bool unicode) {
  std::string text = cat(comparison(node, advice), daemons_now(node), plots(node, unicode),
                         formulas_and_allocatable(node, advice), basis(node, advice));
  for (const std::string& warning : advice.warnings) text += cat("warning: ", printable(warning), "\n");
  return advice.recommended ? text + to_paste(node, *advice.recommended) : text;
}

std::string plot(const History& history, const Figure& figure, std::size_t width, bool unicode) {
  constexpr std::array<std::string_view, 8> blocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::array<std::string_view, 8> ascii{"_", ".", "-", "=", "+", "*", "%", "#"};
  if (history.empty()) return "";

  const Duration length = length_of(history);
  const auto column_at = [&](Duration time) {
    return static_cast<std::size_t>(time * static_cast<std::int64_t>(width) / length);
  };
  std::vector<std::int64_t> columns(width);
  Duration start{};
  for (const HistoryEntry& entry : history) {
    for (std::size_t i = column_at(start); i <= column_at(start + entry.covers - 1us); ++i) {
      columns[i] = std::max(columns[i], figure(entry.peak));
    }
    start += entry.covers;
  }

  const auto highest = static_cast<double>(std::max<std::int64_t>(std::ranges::max(columns), 1));
  std::string bars;
  for (const std::int64_t value : columns) {
    const auto level =
        static_cast<std::size_t>(std::lround(static_cast<double>(value) / highest * (blocks.size() - 1)));
    bars += (unicode ? blocks : ascii).at(level);
  }
  return bars;
}

Json render_json(const Measurements& node, const Advice& advice) {
  const Reservations& reservations = node.reservations;
  Json daemons = Json::array();
  for (const DaemonSample& daemon : node.daemons) daemons.push(to_json(daemon));
  Json formulas = Json::object();
  for (const Formula& formula : advice.formulas) formulas.set(formula.provider, to_json(formula.kube));

  Json pids = Json::object();
  pids.set("configured", pids_to_json(reservations.reserved))
      .set("used", pids_to_json(advice.typical))
      .set("peak", pids_to_json(advice.peak));
  Json left = Json::object();
  left.set("configured", to_json(allocatable(node, reservations.reserved)));
  Json json = Json::object();
  json.set("configured", to_json(reservations.reserved))
      .set("used", to_json(advice.typical))
      .set("peak", to_json(advice.peak));
  if (advice.per_pod) json.set("per_pod", running_to_json(*advice.per_pod));
  if (const auto& values = advice.recommended) {
    json.set("recommended", to_json(*values))
        .set("drop_in", format_drop_in(*values))
        .set("flags", format_flags(*values));
    pids.set("recommended", pids_to_json(*values));
    left.set("recommended", to_json(allocatable(node, *values)));
  }
  json.set("missing", Json::array_of(advice.missing))
      .set("max_pods", reservations.max_pods)
      .set("pids", std::move(pids))
      .set("eviction_hard", to_json(reservations.eviction_hard))
      .set("eviction_soft", to_json(reservations.eviction_soft))
      .set_unless_empty("reserved_cpus", reservations.reserved_cpus)
      .set_unless_empty("kube_reserved_cgroup", reservations.kube_cgroup)
      .set_unless_empty("system_reserved_cgroup", reservations.system_cgroup)
      .set("basis", advice.measured ? "measurement" : "formula")
      .set("history_seconds", length_of(node.history) / 1s)
      .set("daemons", std::move(daemons))
      .set("formulas", std::move(formulas))
      .set("capacity", to_json(node.capacity.total))
      .set("allocatable", std::move(left))
      .set("warnings", Json::array_of(advice.warnings));
  return json;
}

}  // namespace watchdog::resources
