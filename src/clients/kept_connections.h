#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "clients/grpc_connection.h"
#include "host/open_files.h"

namespace watchdog {

// Connections that have just served a call, by socket. A kept one would go on working when the socket has
// been deleted or the daemon accepts nobody new, so it is given out only a few times.
class KeptConnections {
 public:
  struct Entry {
    GrpcConnection connection;
    FileStatus socket;  // From before it was connected to.
    int uses = 0;
  };

  void put(const std::string& socket, Entry entry) {
    const std::lock_guard lock(mutex_);
    if (++entry.uses < max_uses) entries_.insert_or_assign(socket, std::move(entry));
  }

  // Nothing if the path no longer leads to the same socket.
  std::optional<Entry> take(const std::string& socket) {
    const std::optional<FileStatus> now = read_cached_status(socket);
    const std::lock_guard lock(mutex_);
    auto entry = entries_.extract(socket);
    if (!entry || !now || now->id != entry.mapped().socket.id) return std::nullopt;
    return std::move(entry.mapped());
  }

 private:
  static constexpr int max_uses = 4;

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace watchdog
