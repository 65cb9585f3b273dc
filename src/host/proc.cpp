#include "host/proc.h"

#include <algorithm>
#include <iterator>

#include "base/text.h"

namespace watchdog {
namespace {

std::optional<std::int64_t> parse_counter(std::string_view word) {
  const auto number = parse_integer(word);
  return number && *number >= 0 && *number < std::int64_t{1} << 60 ? number : std::nullopt;
}

template <class Words>
std::vector<int> numbers_among(const Words& words) {
  std::vector<int> numbers;
  for (const std::string_view word : words) {
    if (const auto number = parse_counter(word)) numbers.push_back(static_cast<int>(*number));
  }
  return numbers;
}

std::vector<int> list_numbers(const std::string& folder) {
  return numbers_among(list_folder(folder).value_or({}));
}

}  // namespace

std::string read_or_empty(const std::string& path) {
  Result<std::string> text = read_file(path);
  return text ? std::move(*text) : "";
}

std::string read_proc(int pid, std::string_view entry) {
  return read_or_empty(proc_path(pid, entry));
}

std::string read_proc(int pid, int thread, std::string_view entry) {
  return read_proc(pid, cat("task/", thread, "/", entry));
}

std::optional<std::int64_t> read_number(const std::string& path) {
  return parse_counter(trim(read_or_empty(path)));
}

std::optional<std::int64_t> number_at(std::string_view text, std::size_t word) {
  const auto words = split(text);
  return word < words.size() ? parse_counter(words[word]) : std::nullopt;
}

std::optional<std::int64_t> number_after(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, "\n")) {
    if (line.starts_with(key) && line.find_first_of(" \t", key.size()) == key.size()) {
      return number_at(line.substr(key.size()), 0);
    }
  }
  return std::nullopt;
}

std::vector<std::string> split_at_nul(std::string_view text) {
  std::vector<std::string> entries;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find('\0', start), text.size());
    entries.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return entries;
}

std::string read_process_name(int pid) {
  return std::string(trim(read_proc(pid, "comm")));
}

std::vector<int> read_namespace_pids(int pid) {
  return numbers_among(split(read_status_field(pid, "NSpid")));
}

std::vector<int> list_pids() {
  return list_numbers("/proc");
}

std::vector<int> list_threads(int pid) {
  return list_numbers(proc_path(pid, "task"));
}

std::vector<int> list_children(int pid) {
  // Some kernels are built without the children file.
  static const bool kernel_lists_them = exists("/proc/thread-self/children");
  if (!kernel_lists_them) {
    std::vector<int> pids = list_pids();
    std::erase_if(pids, [pid](int other) { return read_process_stat(other).value_or({}).parent != pid; });
    return pids;
  }
  std::string children;
  for (const int thread : list_threads(pid)) children += read_proc(pid, thread, "children") + ' ';
  return numbers_among(split(children));
}

std::vector<int> list_fds(int pid) {
  return list_numbers(proc_path(pid, "fd"));
}

std::string read_fd_link(int pid, int fd) {
  return read_link(proc_path(pid, cat("fd/", fd))).value_or("");
}

std::vector<int> list_cgroup_pids(const std::string& folder) {
  std::vector<int> pids = numbers_among(split(read_or_empty(folder + "/cgroup.procs")));
  std::erase(pids, 0);  // Those outside our PID namespace.
  for (const FolderEntry& entry : list_entries(folder).value_or({})) {
    if (entry.is_folder)
      std::ranges::copy(list_cgroup_pids(cat(folder, "/", entry.name)), std::back_inserter(pids));
  }
  return pids;
}

}  // namespace watchdog
