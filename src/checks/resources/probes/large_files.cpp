// Finds what fills a file system: the large files, or for inodes the folders with many entries.
#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <set>

#include "checks/resources/probes/holders.h"
#include "checks/resources/probes/probes.h"
#include "host/attribution.h"
#include "host/fd.h"
#include "host/open_files.h"
#include "host/proc.h"

namespace watchdog::resources {
namespace {

constexpr int max_entries = 150'000;
constexpr int max_entries_per_folder = 50'000;
constexpr std::size_t max_queued_folders = 20'000;
constexpr std::size_t max_path_size = 512;  // A pod can nest folders without end.
constexpr std::size_t files_kept = 16;
constexpr Duration recently = 10min;

// Most files are in images, and those do not grow, so they are searched last.
bool holds_images(std::string_view name) {
  return name == "snapshots" || name == "overlay" || name == "overlay2" || name == "vfs" || name == "image";
}

void keep_if_large(std::vector<Holder>& largest, const Holder& file) {
  largest.insert(std::ranges::upper_bound(largest, file.amount, std::greater{}, &Holder::amount), file);
  if (largest.size() > files_kept) largest.pop_back();
}

// Goes through the folders breadth first, so that one deep tree cannot use up the limits. It follows no
// symlink and enters no mount.
class FileSearch {
 public:
  FileSearch(std::uint64_t device, bool inodes, Deadline deadline)
      : device_(device), inodes_(inodes), deadline_(deadline) {}

  void add_root(const std::string& path, Attribution owner) {
    owner.name = path;
    if (const FileId id = id_of(on_host(path)); id.first == device_)
      queue_.push_back({path, id, std::move(owner)});
  }

  // Adds the writable layers of the running containers, and the deleted files that are still open.
  void search_processes() {
    const Deadline deadline = deadline_.at_most(deadline_.left() / 3);
    const std::vector<int> pids = list_pids();
    std::set<std::string> namespaces{read_proc_link(1, "ns/mnt")};
    std::set<std::uint64_t> devices{device_};  // With those of the overlays that write to it.
    for (const int pid : pids) {
      if (deadline.passed() || !namespaces.insert(read_proc_link(pid, "ns/mnt")).second) continue;
      const Attribution owner = read_owner(pid);
      const std::string upper = owner.container.empty() ? "" : find_upper_folder(read_proc(pid, "mountinfo"));
      if (upper.empty() || id_of(on_host(upper)).first != device_) continue;
      add_root(upper, owner);
      devices.insert(id_of(proc_path(pid, "root")).first);
    }
    for_each_open_file(pids, deadline, [&](int pid, int fd, const FileStatus& file) {
      if (!file.deleted || !devices.contains(file.id.first) || !seen_.insert(file.id).second) return;
      Attribution owner = read_owner(pid);
      const std::string process = read_process_name(pid);
      owner.name = cat("deleted files that are open in ", process);
      holders_.add(owner, inodes_ ? 1 : file.bytes);
      owner.name =
          cat(shorten(read_fd_link(pid, fd), max_path_size), ", still open in pid ", pid, " (", process, ")");
      if (!inodes_) add_file(owner, file.bytes, file);
    });
  }

  Holders search_folders() {
    for (std::deque<Queued>* queue : {&queue_, &images_}) {
      for (; !queue->empty() && !exhausted(); queue->pop_front()) search_folder(queue->front(), *queue);
    }
    std::vector<Holder> files = largest_;
    for (const Holder& file : recent_) {
      if (file.amount < largest_.back().amount) files.push_back(file);
    }
    return {holders_.largest(), std::move(files), holders_.total(), complete_};
  }

 private:
  struct Queued {
    std::string path;
    FileId id;
    Attribution owner;  // Its name is the folder under which the use is added up.
  };

  static FileId id_of(const std::string& path) { return read_cached_status(path).value_or(FileStatus{}).id; }

  bool exhausted() {
    const bool exhausted = entries_left_ <= 0 || deadline_.passed();
    complete_ = complete_ && !exhausted;
    return exhausted;
  }

  void add_file(const Attribution& who, std::int64_t amount, const FileStatus& file) {
    if (amount == 0) return;
    keep_if_large(largest_, {who, amount});
    if (file.modified > now_ - recently) keep_if_large(recent_, {who, amount});
  }

  void enqueue(std::deque<Queued>& queue, Queued folder) {
    if (queue.size() >= max_queued_folders || folder.path.size() > max_path_size) {
      complete_ = false;
      return;
    }
    if (folder.owner.container.empty() && folder.owner.pod_uid.empty()) {
      if (Attribution found = owner_of_path(folder.path); !found.name.empty())
        folder.owner = std::move(found);
    }
    queue.push_back(std::move(folder));
  }

  void search_folder(const Queued& folder, std::deque<Queued>& queue) {
    if (!seen_.insert(folder.id).second) return;
    const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(on_host(folder.path).c_str()), closedir);
    if (!entries) return;
    // A pod may have put a symlink in its place since it was listed.
    const std::optional<FileStatus> status = read_cached_status(dirfd(entries.get()), ".");
    if (!status || status->id != folder.id) return;
    const bool owned = !folder.owner.container.empty() || !folder.owner.pod_uid.empty();
    Attribution who = folder.owner;
    std::int64_t count = 0;
    std::int64_t bytes = 0;
    while (const dirent* entry = readdir(entries.get())) {
      const std::string_view name = entry->d_name;
      if (name == "." || name == "..") continue;
      complete_ = complete_ && count < max_entries_per_folder;
      if (count == max_entries_per_folder || exhausted()) break;
      --entries_left_;
      ++count;
      const std::optional<FileStatus> file = read_cached_status(dirfd(entries.get()), entry->d_name);
      if (!file || file->is_mount_point || file->id.first != device_) continue;
      bytes += file->bytes;
      who.name = cat(folder.path, '/', name);
      if (file->is_folder)
        enqueue(!owned && holds_images(name) ? images_ : queue, {who.name, file->id, folder.owner});
      if (file->is_regular && !inodes_) add_file(who, file->bytes, *file);
    }
    holders_.add(folder.owner, inodes_ ? count : bytes);
    who.name = folder.path;
    if (inodes_) add_file(who, count, *status);
  }

  std::uint64_t device_;
  bool inodes_;
  Deadline deadline_;
  WallTime now_ = wall_time_now();
  int entries_left_ = max_entries;
  bool complete_ = true;
  std::deque<Queued> queue_;
  std::deque<Queued> images_;
  std::set<FileId> seen_;  // Folders, and deleted files.
  HolderCounts holders_;
  std::vector<Holder> largest_;
  std::vector<Holder> recent_;
};

}  // namespace

std::string find_upper_folder(std::string_view mountinfo) {
  for (const std::string_view line : split(mountinfo, "\n")) {
    const std::vector<std::string_view> words = split(line, " ");
    if (words.size() < 5 || words[4] != "/") continue;
    for (const std::string_view option : split(words.back(), ",")) {
      if (option.starts_with("upperdir=")) return std::string(option.substr(option.find('=') + 1));
    }
  }
  return "";
}

Result<Holders> find_large_files(const HoldersRequest& request, Deadline deadline) {
  const std::optional<FileStatus> place = read_cached_status(on_host(request.place));
  if (!place) return errno_error(request.place);
  FileSearch search(place->id.first, request.limit == LimitUsage::Kind::disk_inodes, deadline);
  for (const Folder& folder : request.folders) search.add_root(folder.path, {});
  search.search_processes();
  return search.search_folders();
}

}  // namespace watchdog::resources
