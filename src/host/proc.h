#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/file.h"
#include "host/process.h"

// The small formats that /proc and cgroups share. What is missing or makes no sense reads as nothing.
namespace watchdog {

std::string read_or_empty(const std::string& path);
std::string read_proc(int pid, std::string_view entry);
std::string read_proc(int pid, int thread, std::string_view entry);

// These take counters: a negative number is nothing, and so is one so large that it means "no limit".
std::optional<std::int64_t> read_number(const std::string& path);
std::optional<std::int64_t> number_at(std::string_view text, std::size_t word);
// After `key` at the start of a line, as in "inactive_file 4096" or "MemTotal:  8 kB".
std::optional<std::int64_t> number_after(std::string_view text, std::string_view key);

// The entries of a cmdline or environ file, empty ones too.
std::vector<std::string> split_at_nul(std::string_view text);

std::string read_process_name(int pid);  // Chosen by the process itself, so it proves nothing.
// Its pid in each PID namespace, from ours down.
std::vector<int> read_namespace_pids(int pid);

std::vector<int> list_threads(int pid);
std::vector<int> list_fds(int pid);
// "/var/log/a", "pipe:[42]" or "socket:[42]"; empty if it cannot be read.
std::string read_fd_link(int pid, int fd);

// The pids in a cgroup's folder and in all below it.
std::vector<int> list_cgroup_pids(const std::string& folder);

}  // namespace watchdog
