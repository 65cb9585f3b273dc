#pragma once

#include <string>
#include <vector>

#include "core/inventory.h"
#include "core/job.h"
#include "core/process_id.h"

// The jobs that compare what a daemon lists with what it can say about each entry.
namespace watchdog::tasks {

struct Record {
  std::string id;
  bool sandbox = false;
  bool running = false;   // As listed.
  bool thorough = false;  // Also reach the daemon's database, and look for the process.
};

enum class RecordState {
  sound,
  no_status,   // And it is still listed afterwards.
  no_process,  // And it is still listed as running afterwards.
  silent,
  unasked,  // Silent ones used up the time.
  failed,   // Any other error, which says nothing either way.
};

struct RecordLook {
  RecordState state = RecordState::unasked;
  int pid = 0;
  std::string detail;
};

// The looks are in the same order as the records.
struct StatusProbe {
  static constexpr std::string_view kind = "statuses";
  static constexpr Lane lane = Lane::sockets;
  using Reply = std::vector<RecordLook>;

  Endpoint endpoint;
  ProcessId daemon;
  std::vector<Record> records;
  Duration patience{};  // For each call.
};

struct RemoveRequest {
  static constexpr std::string_view kind = "remove";
  static constexpr Lane lane = Lane::sockets;
  using Reply = ActionReply;

  Endpoint endpoint;
  ProcessId daemon;
  Record record;
  RecordState state = RecordState::no_status;
};

}  // namespace watchdog::tasks
