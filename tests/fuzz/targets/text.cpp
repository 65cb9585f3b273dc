// Instruments: base/redact bundle/redact outputs/text_view
#include "base/text.h"

#include "../fuzz.h"
#include "bundle/redact.h"
#include "daemon/worker_protocol.h"
#include "engine/inventory.h"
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

}  // namespace

Target text_target() {
  return {{"control", control_message}, {"worker", worker_messages}, {"redact", redaction}, {"name", name}};
}

}  // namespace watchdog::fuzz
