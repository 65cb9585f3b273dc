#include "store/state_file.h"

#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "host/file.h"
#include "host/handlers.h"
#include "store/state_codec.h"

namespace watchdog {
namespace {

constexpr std::size_t largest_state = 64 * mebibyte;
constexpr std::size_t max_attachments = 100;
constexpr auto max_attachment_bytes = static_cast<off_t>(20 * mebibyte);

std::string state_path(std::string_view folder) {
  return cat(folder, "/state.json");
}

std::string backup_path() {
  return state_path(run_folder) + ".backup";
}

Result<std::string> read_boot_id() {
  const Result<std::string> id = read_file("/proc/sys/kernel/random/boot_id");
  if (!id) return Error{ErrorKind::local, id.error().message};
  return std::string(trim(*id));
}

Result<Snapshot> read_state(const std::string& path) {
  const Result<std::string> text = read_file(path, largest_state);
  if (!text) return text.error();
  const Result<std::string> boot_id = read_boot_id();
  if (!boot_id) return boot_id.error();
  Result<Snapshot> snapshot = decode_state(*text, *boot_id);
  if (!snapshot) return Error{ErrorKind::invalid, cat(path, ": ", snapshot.error().message)};
  return snapshot;
}

Result<State> peek_state() {
  const Result<Snapshot> main = read_state(state_path(state_folder));
  const Result<Snapshot> spare = read_state(state_path(run_folder));
  if (spare && (!main || spare->taken > main->taken)) return spare->state;
  if (main) return main->state;
  if (main.failed_with(ErrorKind::not_found)) return State{};
  const Result<Snapshot> backup = read_state(backup_path());
  return backup ? Result<State>(backup->state) : main.error();
}

Result<Done> write_state(const std::string& path, const Snapshot& snapshot) {
  const Result<std::string> boot_id = read_boot_id();
  if (!boot_id) return boot_id.error();
  return write_atomically(path, encode_state(snapshot, *boot_id));
}

void prune_attachments(const std::string& folder) {
  std::vector<std::string> names = list_folder(folder).value_or({});
  const auto order = [](const std::string& name) {
    return parse_integer(name.substr(0, name.find('-'))).value_or(0);
  };
  std::stable_sort(names.begin(), names.end(),
                   [&order](const std::string& a, const std::string& b) { return order(a) > order(b); });
  off_t bytes = 0;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const std::string path = cat(folder, "/", names[index]);
    struct stat status {};
    if (lstat(path.c_str(), &status) == 0) bytes += status.st_size;
    if (index >= max_attachments || bytes > max_attachment_bytes) unlink(path.c_str());
  }
}

}  // namespace

Result<LoadReply> load_state(const std::string& folder) {
  Result<Snapshot> snapshot = read_state(state_path(folder));
  if (snapshot) return LoadReply{std::move(*snapshot)};
  if (snapshot.failed_with(ErrorKind::not_found)) {
    // If we died between setting a file aside and saving that fact, the budgets are still lost.
    const bool interrupted = exists(state_path(folder) + ".unreadable");
    return LoadReply{.damage =
                         interrupted ? cat(state_path(folder), " was set aside and not written again") : ""};
  }
  if (could_not_probe(snapshot.error())) return snapshot.error();
  const Result<std::string> moved = set_aside(state_path(folder));
  if (!moved) return snapshot.error();
  return LoadReply{.damage = cat(snapshot.error().message, "; it is kept as ", *moved)};
}

Result<Done> save_state(const std::string& folder, const Snapshot& snapshot) {
  // Other users must be able to reach the control socket in /run.
  if (Result<Done> made = make_folder(folder, folder == run_folder ? 0755 : 0700); !made) return made;
  return write_state(state_path(folder), snapshot);
}

Result<std::string> save_attachment(const std::string& folder, const SaveAttachment& attachment) {
  const std::string dumps = folder + "/dumps";
  const std::string path = cat(dumps, "/", attachment.name, ".txt");
  Result<Done> saved = make_folder(folder, 0700);
  if (saved) saved = make_folder(dumps, 0700);
  if (saved) saved = write_atomically(path, attachment.content);
  prune_attachments(dumps);
  if (!saved) return saved.error();
  return path;
}

void add_store_handlers(Handlers& handlers) {
  const std::string main(state_folder);
  const std::string spare(run_folder);
  handlers.add<LoadState>([main](const LoadState&, Deadline) { return load_state(main); });
  handlers.add<LoadSpareState>([spare](const LoadSpareState&, Deadline) {
    Result<LoadReply> reply = load_state(spare);
    if (Result<Snapshot> backup = read_state(backup_path()); reply && backup)
      reply->backup = std::move(*backup);
    return reply;
  });
  handlers.add<SaveState>([main](const SaveState& request, Deadline) {
    // No backup is better than a stale one.
    if (!write_state(backup_path(), request.snapshot)) unlink(backup_path().c_str());
    Result<Done> saved = save_state(main, request.snapshot);
    // The JSON of all incidents took many times their own size.
    malloc_trim(0);
    return saved;
  });
  handlers.add<SaveSpareState>(
      [spare](const SaveSpareState& request, Deadline) { return save_state(spare, request.snapshot); });
  handlers.add<SaveAttachment>(
      [main](const SaveAttachment& request, Deadline) { return save_attachment(main, request); });
  handlers.add<PeekState>([](const PeekState&, Deadline) { return peek_state(); });
}

}  // namespace watchdog
