// Instruments: store/state_codec checks/resources/history checks/pods/probes/handlers
// Instruments: outputs/{json_view,summary,text_view}
// Instruments: remediation/{alert_queue,approval,budgets,remediation,state_keeper}
// Instruments: ../tests/unit/sim/simulation ../tests/unit/service/fake_node
#include <algorithm>

#include "../../unit/service/fake_node.h"
#include "../fuzz.h"
#include "base/text.h"
#include "checks/pods/probes/probes.h"
#include "checks/resources/history.h"
#include "outputs/json_view.h"
#include "outputs/summary.h"
#include "outputs/text_view.h"
#include "store/state_codec.h"

namespace watchdog::fuzz {
namespace {

void state_file(std::string_view input) {
  const Result<Snapshot> snapshot = decode_state(input, "b");
  if (!snapshot) return require(snapshot.failed_with(ErrorKind::invalid), "a bad file is set aside");
  const Result<Snapshot> again = decode_state(encode_state(*snapshot, "b"), "b");
  require(again && again->state.spent.size() == snapshot->state.spent.size(), "no budget is lost");
  for (const auto& [budget, times] : snapshot->state.spent) {
    require(std::ranges::is_sorted(times) && again->state.spent.at(budget).size() == times.size(),
            "no attempt is lost");
  }
  const Json incidents = incidents_json(snapshot->state.incidents);
  std::string shown = incidents_text(incidents, false) + summary_text(summary_json(incidents));
  for (const Json& incident : incidents.items()) shown += timeline_text(incident, false);
  require(!contains(shown, "\x1b"), "nothing stored can steer a terminal");
}

void cluster_file(std::string_view input) {
  const std::string path = scratch_file("cluster.json", input);
  const Result<pods::Memory> memory = pods::load_memory(path);
  if (!memory) return require(memory.error().message.starts_with(path), "an error names its file");
  require(static_cast<bool>(pods::save_memory(path, *memory)), "it can be saved");
  require(pods::load_memory(path).value_or({}).pause == memory->pause, "a pause reads back the same");
}

void usage_history(std::string_view input) {
  using namespace resources;
  Result<History> history = parse_history(input);
  if (!history) return require(history.error().message.starts_with("line "), "an error names its line");
  require(wire::encode(parse_history(format_history(*history)).value_or({})) == wire::encode(*history),
          "a history reads back the same");
  if (history->empty()) return;
  append(*history, HistoryEntry(history->front()), 1h);
  require(length_of(*history) < 2 * history_length, "a history is bounded");
  require(static_cast<bool>(parse_history(format_history(*history))), "what is written can be read");
}

// The engine starts from the state, with its open incidents, approvals and waiting alerts.
void resumed_state(std::string_view input) {
  const Result<Snapshot> snapshot = decode_state(input, "b");
  if (!snapshot) return;
  FakeNode node("[Alert pager]\nCommand=/bin/true");
  node.disk = snapshot->state;
  node.run_for(15s);
  require(node.repairs().empty(), "nothing stored gets a healthy node repaired");
}

}  // namespace

Target stored_target() {
  return {{"state", state_file},
          {"cluster", cluster_file},
          {"history", usage_history},
          {"resumed", resumed_state}};
}

}  // namespace watchdog::fuzz
