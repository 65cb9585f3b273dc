#include "kubelet/log.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/json.h"
#include "base/text.h"

namespace watchdog {
namespace {

constexpr std::size_t max_text_size = 800;

std::string between(std::string_view text, std::string_view open, char close) {
  const std::string_view rest = text_after(text, open);
  return std::string(rest.substr(0, rest.find(close)));
}

// Takes a string in Go's quotes, or else a word, off the front of `text`.
std::string take_value(std::string_view& text) {
  std::string value;
  std::size_t at = 0;
  if (text.starts_with('"')) {
    for (at = 1; at < text.size() && text[at] != '"'; ++at) {
      const bool escaped = text[at] == '\\' && at + 1 < text.size();
      if (escaped && !contains("\"\\nt", text.substr(++at, 1))) value += '\\';
      value += escaped && (text[at] == 'n' || text[at] == 't') ? ' ' : text[at];
    }
    ++at;
  } else if (text.starts_with("<\n")) {  // klog's form for a value of several lines.
    at = std::min(text.find("\n >"), text.size());
    for (const std::string_view line : split(text.substr(1, at - 1), "\n\t")) value += cat(line, ' ');
    at += 3;
  } else {
    at = std::min(text.find(' '), text.size());
    value = text.substr(0, at);
  }
  text.remove_prefix(std::min(at, text.size()));
  return value;
}

KubeletLogRecord parse_json_record(std::string_view line) {
  const Json object = Json::parse(line).value_or({});
  KubeletLogRecord record{object["msg"].text()};
  for (std::size_t index = 0; index < object.keys().size(); ++index) {
    const Json& value = object.items()[index];
    const std::string& name = value["name"].text();
    record.fields[object.keys()[index]] =
        name.empty() ? value.text() : cat(value["namespace"].text(), '/', name);
  }
  return record;
}

// What the pod worker returned. An error of the runtime has the form
// `failed to "StartContainer" for "app" with ErrImagePull: "..."`, and several are put in brackets.
void read_sync_error(std::string_view text, PodError& error) {
  error.text = text;
  if (text.starts_with("network is not ready")) {
    error.stage = PodStage::network;
    error.reason = "NetworkNotReady";
  }
  if (text.starts_with("unmounted volumes=")) error.stage = PodStage::volumes;
  if (text.starts_with("mounted volumes=")) error.stage = PodStage::unmount;
  if (text.starts_with("failed to delete cgroup")) error.stage = PodStage::stop;
  if (text.starts_with("pod cannot be run")) error.stage = PodStage::admission;
  if (!text.starts_with("failed to \"") && !text.starts_with("[failed to \"")) return;
  // A container in back-off must not hide the failure of the next one.
  do {
    text = text_after(text, "failed to ");
    const std::string action = take_value(text);
    text = text_after(text, " for ");
    const std::string target = take_value(text);
    error.reason = between(text, " with ", ':');
    error.stage = stage_of_reason(error.reason).value_or(PodStage::start);
    if (action.starts_with("Kill")) error.stage = PodStage::stop;
    error.container = action.ends_with("Container") ? target : "";
    text = text_after(text, ": ");
    error.text = take_value(text);
  } while (error.stage == PodStage::back_off && text.starts_with(", failed to \""));
}

// `Operation for "{volumeName:... podName:UID nodeName:}" failed. No retries ... Error: MountVolume...`
std::optional<PodError> parse_volume_error(std::string_view message) {
  const std::string_view text = text_after(message, "). Error: ");
  PodError error{.uid = between(text, "(UID: \"", '"'),
                 .stage = text.starts_with("Unm") ? PodStage::unmount : PodStage::volumes,
                 .reason = std::string(text.substr(0, text.find(' '))),
                 .text = std::string(text)};
  return error.uid.empty() ? std::nullopt : std::optional(error);
}

}  // namespace

std::string shorten_error(std::string_view text) {
  if (const std::string_view inner = text_after(text, "rpc error: code = "); contains(inner, " desc = "))
    text = text_after(inner, " desc = ");
  std::string line(text);
  std::ranges::replace(line, '\n', ' ');
  text = line;
  if (text.size() <= max_text_size) return std::string(trim(text));
  const std::size_t tail = text.size() - max_text_size / 2;
  return cat(shorten(text, max_text_size / 2), trim(text.substr(std::min(text.find(' ', tail), tail + 80))));
}

KubeletLogRecord parse_log_record(std::string_view line) {
  if (line.starts_with('{')) return parse_json_record(line);
  KubeletLogRecord record;
  if (!line.starts_with("time=")) {
    line = text_after(line, "] ");
    if (!line.starts_with('"')) return {std::string(line)};
    record.message = take_value(line);
  }
  for (std::size_t equals = line.find('='); equals != std::string_view::npos; equals = line.find('=')) {
    const std::string key(trim(line.substr(0, equals)));
    line.remove_prefix(equals + 1);
    (key == "msg" && record.message.empty() ? record.message : record.fields[key]) = take_value(line);
  }
  return record;
}

std::optional<PodStage> stage_of_reason(std::string_view reason) {
  // The first entry that is part of the reason counts.
  constexpr std::array<std::pair<std::string_view, PodStage>, 12> stages{{
      {"Kill", PodStage::stop},
      {"CrashLoop", PodStage::back_off},
      {"Image", PodStage::image},
      {"Registry", PodStage::image},
      {"Signature", PodStage::image},
      {"Sandbox", PodStage::sandbox},
      {"Config", PodStage::config},
      {"PostStart", PodStage::hook},
      {"CreateContainer", PodStage::create},
      {"PreCreate", PodStage::create},
      {"PreStart", PodStage::start},
      {"RunContainer", PodStage::start},
  }};
  for (const auto& [part, stage] : stages) {
    if (contains(reason, part)) return stage;
  }
  return std::nullopt;
}

std::optional<PodError> parse_pod_error(std::string_view line) {
  if (!contains(line, "Error syncing pod") && !contains(line, "Operation for ") && !contains(line, " admi"))
    return std::nullopt;
  KubeletLogRecord record = parse_log_record(line);
  std::optional<PodError> error = PodError{record.fields["pod"], record.fields["podUID"]};
  if (record.message == "Error syncing pod, skipping") {
    read_sync_error(record.fields["err"], *error);
  } else if (record.message == "Pod admission denied" || record.message == "Failed to admit pod to node") {
    error->stage = PodStage::admission;
    error->reason = record.fields.contains("nodeCondition") ? "Evicted" : record.fields["reason"];
    error->text = cat(record.message, ": ", record.fields["message"], record.fields["nodeCondition"]);
  } else {
    error = record.message.starts_with("Operation for ") ? parse_volume_error(record.message) : std::nullopt;
  }
  if (!error || (error->uid.empty() && error->pod.empty())) return std::nullopt;
  error->text = shorten_error(error->text);
  // The runtimes have one error for the whole sandbox, and each names the step in these words.
  for (const std::string_view step : {"network for sandbox", "pod network sandbox", "\" network for pod"}) {
    if (error->stage == PodStage::sandbox && contains(error->text, step)) error->stage = PodStage::network;
  }
  return error;
}

}  // namespace watchdog
