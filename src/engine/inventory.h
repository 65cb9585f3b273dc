#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"

namespace watchdog {

enum class RuntimeKind { containerd, docker, crio, cri_dockerd };
enum class CriApi { unknown, none, v1, v1alpha2 };
enum class ContainerState { created, running, exited, unknown, paused };

struct Container {
  std::string id;
  std::string sandbox_id;  // CRI only.
  std::string name;
  std::string pod;  // "namespace/name"
  std::string pod_uid;
  ContainerState state = ContainerState::unknown;
  WallTime created;
  std::map<std::string, std::string> labels;  // Without the kubelet's own, which the fields above hold.
  Duration grace_period{};                    // Its pod's terminationGracePeriodSeconds.
  std::string image{};                        // Its id, where the runtime lists one.
};

struct Sandbox {
  std::string id;
  std::string pod;
  std::string pod_uid;
  bool ready = false;
  WallTime created;
  std::string handler;                        // The RuntimeClass handler; empty for the default.
  std::map<std::string, std::string> labels;  // The pod's own.
  std::string source;                         // Where the kubelet got the pod: "api", "file" or "http".
};

// All that a runtime lists, running or not.
struct Inventory {
  std::vector<Container> containers;
  std::vector<Sandbox> sandboxes;
};

// What a client needs to talk to a runtime.
struct Endpoint {
  RuntimeKind kind = RuntimeKind::containerd;
  std::string socket;  // A path.
  CriApi cri = CriApi::unknown;
  std::string docker_api;  // As negotiated, such as "1.41".
};

inline constexpr std::array all_runtime_kinds{RuntimeKind::containerd, RuntimeKind::docker, RuntimeKind::crio,
                                              RuntimeKind::cri_dockerd};
std::string_view name_of(RuntimeKind kind);

// Every runtime's ids are 64 hexadecimal digits.
bool is_container_id(std::string_view text);

}  // namespace watchdog
