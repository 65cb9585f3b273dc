#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "engine/pod_error.h"

// The errors that the kubelet logs about single pods.
namespace watchdog {

// A line of a Go daemon's log: klog's text, logrus's text, or JSON.
struct KubeletLogRecord {
  std::string message;
  std::map<std::string, std::string> fields;
};
KubeletLogRecord parse_log_record(std::string_view line);

// The stage for a reason that the kubelet gives in its log and in a container's status, such as ErrImagePull.
std::optional<PodStage> stage_of_reason(std::string_view reason);

// Drops gRPC's wrapping, line breaks, and the middle of a long error, whose cause comes last.
std::string shorten_error(std::string_view text);

// Leaves the times unset.
std::optional<PodError> parse_pod_error(std::string_view line);

}  // namespace watchdog
