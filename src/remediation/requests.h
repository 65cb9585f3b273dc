#pragma once

#include "engine/job.h"
#include "engine/state.h"

// The jobs of the engine itself: its state, and the actions that act on no finding.
namespace watchdog {

struct Snapshot {
  State state;
  Time taken;
};

struct LoadReply {
  std::optional<Snapshot> snapshot;  // Empty at the first start, and if the file was unreadable.
  std::string damage;                // What was wrong with the file, and where it is now.
  std::optional<Snapshot> backup;    // From /run: what was last given to the state folder in this boot.
};

// The state folder may be full or dead, so a spare copy can go to /run, through another worker.
template <Lane on>
struct LoadStateOn {
  static constexpr std::string_view kind = on == Lane::store ? "load-state" : "load-spare-state";
  static constexpr Lane lane = on;
  using Reply = LoadReply;
};

template <Lane on>
struct SaveStateOn {
  static constexpr std::string_view kind = on == Lane::store ? "save-state" : "save-spare-state";
  static constexpr Lane lane = on;
  using Reply = Done;

  Snapshot snapshot;
};

using LoadState = LoadStateOn<Lane::store>;
using SaveState = SaveStateOn<Lane::store>;
using LoadSpareState = LoadStateOn<Lane::host>;
using SaveSpareState = SaveStateOn<Lane::host>;

struct SaveAttachment {
  static constexpr std::string_view kind = "save-attachment";
  static constexpr Lane lane = Lane::store;
  using Reply = std::string;  // Its path.

  std::string name;  // It starts with the incident's number, and the lowest go first when there are too many.
  std::string content;
};

struct StartUnitRequest {
  static constexpr std::string_view kind = "start";
  static constexpr Lane lane = Lane::sockets;
  using Reply = ActionReply;

  std::string unit;
};

// Leaves the file by which an OnFailure= unit tells an escalation from a crash. It ends as
// ErrorKind::unavailable while such a unit still runs, since systemd would not start it again.
struct NotifyRequest {
  static constexpr std::string_view kind = "notify";
  static constexpr Lane lane = Lane::sockets;
  using Reply = ActionReply;

  std::vector<std::string> summaries;
};

struct SentinelRequest {
  static constexpr std::string_view kind = "reboot-required";
  static constexpr Lane lane = Lane::host;
  using Reply = ActionReply;

  std::string path;
  std::string summary;
};

struct RebootRequest {
  static constexpr std::string_view kind = "reboot";
  static constexpr Lane lane = Lane::sockets;
  using Reply = ActionReply;
};

}  // namespace watchdog
