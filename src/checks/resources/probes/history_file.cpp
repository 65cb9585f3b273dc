#include "base/text.h"
#include "checks/resources/probes/probes.h"
#include "host/file.h"

namespace watchdog::resources {
namespace {

std::string history_path(const std::string& folder) {
  return folder + "/usage-history";
}

}  // namespace

Result<History> read_history(const std::string& folder) {
  const Result<std::string> text = read_file(history_path(folder));
  if (text.failed_with(ErrorKind::not_found)) return History{};
  if (!text) return text.error();
  Result<History> history = parse_history(*text);
  if (!history) return Error{ErrorKind::invalid, cat(history_path(folder), ": ", history.error().message)};
  return history;
}

Result<std::string> append_history(const std::string& folder, const AppendHistoryRequest& request) {
  Result<History> history = read_history(folder);
  std::string damage;
  if (history.failed_with(ErrorKind::invalid) || history.failed_with(ErrorKind::too_large)) {
    const Result<std::string> moved = set_aside(history_path(folder));
    if (!moved) return moved.error();
    damage = cat(history.error().message, "; it is kept as ", *moved);
    history = History{};
  }
  if (!history) return history.error();
  append(*history, request.entry, request.step);
  if (const auto made = make_folder(folder, 0700); !made) return made.error();
  if (const auto written = write_atomically(history_path(folder), format_history(*history)); !written) {
    return written.error();
  }
  return damage;
}

}  // namespace watchdog::resources
