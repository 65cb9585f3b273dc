#pragma once

#include <map>
#include <string_view>
#include <tuple>

#include "checks/resources/requests.h"

namespace watchdog::resources {

// Adds up use by name and owner. The containers of a pod count as one owner.
class HolderCounts {
 public:
  void add(const Attribution& who, std::int64_t amount);
  void add_process(int pid, std::int64_t amount);  // Under its program's name.

  std::vector<Holder> largest() const;
  std::int64_t total() const { return total_; }

 private:
  std::map<std::tuple<std::string, std::string, std::string, std::string>, std::int64_t> amounts_;
  std::int64_t total_ = 0;
};

// The pod or container that a runtime or the kubelet keeps this path for. The name is the path of its folder,
// and is empty if there is none.
Attribution owner_of_path(std::string_view path);
// The folder that takes what a process writes to its root file system, if that is an overlay.
std::string find_upper_folder(std::string_view mountinfo);

}  // namespace watchdog::resources
