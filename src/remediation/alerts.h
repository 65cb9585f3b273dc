#pragma once

#include "engine/node_view.h"
#include "engine/policy.h"
#include "engine/state.h"

// The [Alert NAME] sections, and the job that runs the command of one.
namespace watchdog::alerts {

inline constexpr Key command_key = text_key(
    "Alert", "Command", KeyKind::command, "",
    "The program and its arguments. It gets one JSON object on standard input, and exits with 0 once "
    "that is delivered. No shell is involved.");
inline constexpr Key on_key =
    text_key("Alert", "On", KeyKind::words, "escalated ended",
             "The events to send: opened, escalated and ended. ended follows only an event that was sent.");
inline constexpr Key timeout_key{.section = "Alert",
                                 .name = "TimeoutSec",
                                 .kind = KeyKind::duration,
                                 .number = Duration(30s).count(),
                                 .min = Duration(1s).count(),
                                 .max = Duration(10min).count(),
                                 .help = "The command's deadline. It is then killed, and tried again later."};
inline constexpr Key budget_key{
    .section = "Alert",
    .name = "Budget",
    .kind = KeyKind::budget,
    .number = 5,
    .window = 15min,
    .help = "How many incidents of one reason are sent, for each event. The rest are counted as left out."};
inline constexpr Key repeat_key = duration_key(
    "Alert", "RepeatSec", forever, "How often the last event is sent again while its incident lasts.", 1s);

// In an error, this comes before what the command printed.
inline constexpr std::string_view output_marker = "; it printed: ";

struct SendRequest {
  static constexpr std::string_view kind = "alert";
  static constexpr Lane lane = Lane::network;
  using Reply = std::string;  // What the message called the node.

  std::string alert;
  std::vector<std::string> command;
  std::string node;  // Empty for the host name.
  std::string mode;
  AlertEvent event = AlertEvent::opened;
  Incident incident;
  bool test = false;
  bool repeat = false;
  std::uint64_t left_out = 0;  // Since the last message that was delivered.
};

// Empty for the host name. An incident keeps its first name, since a receiver finds the alert to resolve by
// it, and after a reboot the incident may end before the kubelet runs.
std::string node_name(const Policy& policy, const NodeView& node, const Incident& incident);
SendRequest make_request(const Policy& policy, const NodeView& node, const std::string& alert,
                         AlertEvent event, const Incident& incident);

bool wants(const Policy& policy, const std::string& alert, AlertEvent event);
// The sections that this event is sent through.
std::vector<std::string> names_for(const Policy& policy, AlertEvent event);

}  // namespace watchdog::alerts
