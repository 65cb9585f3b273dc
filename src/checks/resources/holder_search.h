#pragma once

#include <map>

#include "checks/resources/requests.h"
#include "engine/probe.h"

namespace watchdog::resources {

// "most are held by sleep of hog.service (280), bash of pod default/web (7)"
std::string describe_holders(const std::vector<Holder>& holders, LimitUsage::Kind kind, const NodeView& node);

// Finds out who uses up one limit. It exists only while that limit is low.
class HolderSearch {
 public:
  explicit HolderSearch(const std::string& subject) : probe_(subject) {}

  void advance(Context& context, const LimitUsage& usage, bool used_up);
  // Gives the finding its cause, once a search has ended.
  void explain(Finding& finding, const LimitUsage& usage, const NodeView& node) const;
  bool running() const { return probe_.running(); }

 private:
  struct Sighting {
    Time time;
    std::int64_t amount = 0;
  };

  void compare(Time now, const std::vector<Holder>& files);

  Probe<HoldersRequest> probe_;
  bool used_up_ = false;
  Duration period_{};
  std::map<std::string, Sighting> first_seen_;  // By path, for the files of the last search.
  std::optional<Holder> fastest_;               // Its amount is its growth,
  Duration fastest_took_{};                     // in this time.
};

// The folders of the daemons, and that of the pods' logs.
std::vector<Folder> watched_folders(const NodeView& node);

}  // namespace watchdog::resources
