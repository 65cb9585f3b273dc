#include "base/text.h"

#include <algorithm>

#include "kubelet/reserve/render.h"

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

std::string comparison(const Survey& survey, const Advice& advice) {
  std::vector<Row> rows{{"", "configured", "typical use", "peak use", "recommended"}};
  for (const Figure& figure : all_figures()) {
    const Resource& resource = figure.resource;
    const auto used = [&](const Shares& use) {
      return advice.measured ? format_amount(resource, figure(use)) : "-";
    };
    rows.push_back({label(figure), cell(resource, figure(survey.reservations.reserved)), used(advice.typical),
                    used(advice.peak), cell(resource, figure(advice.recommended.value_or(Shares{})))});
  }
  return table(rows);
}

std::string daemons_now(const Survey& survey) {
  if (survey.daemons.empty()) return "";
  std::vector<Row> rows{{"In use now", "cpu", "memory", "pids"}};
  for (const DaemonNow& daemon : survey.daemons) {
    rows.push_back(row_of(printable(daemon.name), daemon.use, &Amounts::storage));
    if (daemon.shim_count == 0) continue;
    const std::string shims = count_of(static_cast<std::size_t>(daemon.shim_count), "shim");
    rows.push_back(row_of("  of which " + shims, daemon.shims, &Amounts::storage));
  }
  if (survey.now)
    rows.push_back(row_of("the rest of the system", survey.now->mean.system, &Amounts::storage));
  return table(rows);
}

std::string plots(const Survey& survey, bool unicode) {
  if (survey.history.empty()) return "";
  std::string text = cat("Peaks over the last ", length_of(survey.history), ", oldest first\n");
  for (const Figure& figure : all_figures()) {
    if (figure.resource.amount != &Amounts::cpu && figure.resource.amount != &Amounts::memory) continue;
    std::int64_t highest = 0;
    for (const HistoryEntry& entry : survey.history) highest = std::max(highest, figure(entry.peak));
    std::string name = label(figure);
    name.resize(15, ' ');
    text += cat(name, plot(survey.history, figure, plot_width, unicode), " to ",
                format_amount(figure.resource, highest), "\n");
  }
  return text + '\n';
}

std::string formulas_and_allocatable(const Survey& survey, const Advice& advice) {
  std::vector<Row> formulas{
      {cat("Formulas, for ", survey.reservations.max_pods, " pods"), "cpu", "memory", "storage"}};
  for (const Formula& formula : advice.formulas) {
    formulas.push_back(row_of(std::string(formula.provider), formula.kube, &Amounts::pids));
  }
  std::vector<std::string> thresholds;
  thresholds.reserve(survey.reservations.eviction_hard.size());
  for (const auto& [signal, threshold] : survey.reservations.eviction_hard)
    thresholds.push_back(cat(signal, "<", threshold));
  return cat(
      table(formulas),
      table(
          {{"Allocatable", "cpu", "memory", "storage"},
           row_of("capacity", survey.capacity.total, &Amounts::pids),
           row_of("as configured", allocatable(survey, survey.reservations.reserved), &Amounts::pids),
           row_of("as recommended", advice.recommended ? allocatable(survey, *advice.recommended) : Amounts{},
                  &Amounts::pids)}),
      "Hard eviction: ", thresholds.empty() ? "none" : join(thresholds, ", "), "\n");
}

std::string basis(const Survey& survey, const Advice& advice) {
  if (!advice.measured) {
    return "There is no history and no daemon to measure, so the advice is the EKS formula and a fixed share "
           "for the system.\n";
  }
  if (!advice.recommended) return "There is no advice yet:\n  " + join(advice.missing, "\n  ") + "\n";
  const std::string projection =
      !advice.per_pod ? ""
                      : cat("projected to ", survey.reservations.max_pods, " pods at ", advice.per_pod->cpu,
                            "m and ", format_bytes(advice.per_pod->memory), " each, ");
  return cat("The advice rests on ", length_of(survey.history), " of history: its peaks, ", projection,
             "plus 25%.\n");
}

std::string to_paste(const Survey& survey, const Shares& values) {
  const Reservations& reservations = survey.reservations;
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

}  // namespace

std::string render_text(const Survey& survey, const Advice& advice, bool unicode) {
  std::string text = cat(comparison(survey, advice), daemons_now(survey), plots(survey, unicode),
                         formulas_and_allocatable(survey, advice), basis(survey, advice));
  for (const std::string& warning : advice.warnings) text += cat("warning: ", printable(warning), "\n");
  return advice.recommended ? text + to_paste(survey, *advice.recommended) : text;
}

}  // namespace watchdog::resources
