// Instruments: base/redact bundle/redact outputs/text_view
// Instruments: daemon/repair_request host/subprocess
// Instruments: ../tests/unit/sim/simulation ../tests/unit/service/fake_node
#include "base/text.h"

#include "../../unit/service/fake_node.h"
#include "../fuzz.h"
#include "bundle/redact.h"
#include "daemon/repair_request.h"
#include "daemon/worker_protocol.h"
#include "engine/inventory.h"
#include "host/subprocess.h"
#include "outputs/text_view.h"

namespace watchdog::fuzz {
namespace {

// Both directions of the control socket are JSON. The commands show a reply with these functions.
void control_message(std::string_view input) {
  const Result<Json> message = Json::parse(input);
  if (!message) return require(message.error().message.size() <= 200, "an error is bounded");
  const std::string line = message->dump();
  require(!contains(line, "\n"), "a message is one line");
  require(Json::parse(message->dump(2)).value_or({}).dump() == line, "a message reads back the same");
  const std::string shown = report_text(*message, false) + status_text(*message, false) +
                            incidents_text(*message, false) + timeline_text(*message, false);
  require(!contains(shown, "\x1b"), "no reply can steer a terminal");
  require(bundle::redact_json(*message).type() == message->type(), "redaction keeps the shape");
}

template <class Message>
void decode_as(std::string_view bytes) {
  const Result<Message> message = wire::decode<Message>(bytes);
  if (!message) return;
  const std::string sent = wire::encode(*message);
  require(sent.size() <= bytes.size(), "a message holds no more than was sent");
  require(wire::encode(wire::decode<Message>(sent).value_or({})) == sent, "a message reads back the same");
}

void worker_messages(std::string_view input) {
  std::string buffer(input);
  std::string taken;
  while (const std::optional<std::string> message = take_frame(buffer)) {
    taken += wire::encode(*message);
    decode_as<WorkOrder>(*message);
    decode_as<WorkReply>(*message);
  }
  require(taken + buffer == input, "no byte is lost between frames");
  decode_as<Inventory>(input);
}

void redaction(std::string_view input) {
  // In capitals, of which the text before it has none.
  const std::string text = cat(lower_case(input), "\n\npassword=HUNTER\n");
  require(!contains(redact(text), "HUNTER"), "nothing before a secret can uncover it");
  require(bundle::without_quotes(input).size() <= input.size() + withheld.size(), "a complaint is only cut");
}

void name(std::string_view input) {
  const std::string shown = printable(input);
  require(printable(shown) == shown && !contains(shown, "\n") && !contains(shown, "\x1b"),
          "what is printable needs no more escaping");
  const std::string cut = shorten(shown, 20);
  require(cut.size() <= 20 && printable(cut) == cut, "a cut falls between characters");
  require(matches_glob(input, input) || contains(input, "*"), "a plain name matches itself");
}

void repair_request(std::string_view input) {
  // Docker is frozen, and its restart is held because it would stop a container.
  static FakeNode node;
  if (node.incidents().empty()) {
    node.docker.live_restore = false;
    node.run_for(1min);
    node.freeze(node.docker);
    node.run_for(2min);
  }
  static const Json shown = answer_repair(node.engine(), Json::object().set("incident", "1")).value_or({});
  require(!shown["token"].text().empty(), "a repair is held");
  const Json request = Json::parse(input).value_or({});
  if (request["token"].text() == shown["token"].text()) return;
  const Result<Json> reply = answer_repair(node.engine(), request);
  require(!reply || reply->dump() == shown.dump(), "the only reply is the description");
  require(!node.incidents().at(0).approval, "nothing is allowed without its token");
}

// What an alert's command or a credential plugin has printed.
void program_errors(std::string_view input) {
  const std::string quoted = quote_errors(std::string(input), {.environment = {"TOKEN=HUNTER"}});
  require(!contains(quoted, "HUNTER") && !contains(quoted, "\n"), "errors are one line without a secret");
}

}  // namespace

Target text_target() {
  return {{"control", control_message}, {"worker", worker_messages}, {"redact", redaction}, {"name", name},
          {"repair", repair_request},   {"errors", program_errors}};
}

}  // namespace watchdog::fuzz
