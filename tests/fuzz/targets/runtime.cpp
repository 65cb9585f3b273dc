// Instruments: clients/http/http checks/tasks/probes/ttrpc
// Instruments: checks/exec/log_line checks/exec/probes/docker_runner
// Instruments: checks/list/probes/last_words
// Instruments: checks/pods/probes/stop_errors clients/docker_stacks
// Instruments: checks/list/probes/{grpc_list,versions}
#include "../fuzz.h"
#include "base/text.h"
#include "checks/exec/log_line.h"
#include "checks/exec/probes/docker_output.h"
#include "checks/list/probes/last_words.h"
#include "checks/list/probes/probes.h"
#include "checks/list/versions.h"
#include "checks/pods/probes/probes.h"
#include "checks/tasks/probes/ttrpc.h"
#include "clients/docker_stacks.h"
#include "clients/http/stream.h"
#include "cri.pb.h"

namespace watchdog::fuzz {
namespace {

class Recording final : public Stream {
 public:
  Recording(std::string_view bytes, std::size_t piece_size) : bytes_(bytes), piece_size_(piece_size) {}

  Result<Done> send(std::string_view /*data*/, Deadline /*deadline*/) override { return Done{}; }
  Result<std::string> receive(Deadline /*deadline*/) override {
    std::string piece(bytes_.substr(0, piece_size_));
    bytes_.remove_prefix(piece.size());
    return piece;
  }

 private:
  std::string_view bytes_;
  std::size_t piece_size_;
};

void http_reply(std::string_view input) {
  const auto receive = [input](std::size_t piece_size, const HttpRequest& request) {
    Recording stream(input, piece_size);
    return receive_reply(stream, request, Deadline(1h));
  };
  const HttpRequest bounded{.body_limit = 100};
  const Result<HttpResponse> whole = receive(input.size(), bounded);
  if (!whole) return require(!could_not_probe(whole.error()), "a bad reply is the server's fault");
  require(whole->body.size() <= bounded.body_limit, "a body is within its limit");

  std::string streamed;
  const auto keep = [&streamed](std::string_view piece) { return !streamed.append(piece).empty(); };
  const Result<HttpResponse> in_pieces = receive(1, {.on_body = keep});
  require(in_pieces && in_pieces->status == whole->status, "how a reply is cut makes no difference");
  require(whole->status == 101 || streamed + in_pieces->body == whole->body, "a stream has the same body");
}

void exec_stream(std::string_view input) {
  exec::DockerOutput whole;
  whole.feed(input);
  exec::DockerOutput in_pieces;
  for (const char& byte : input) in_pieces.feed({&byte, 1});
  require(whole.is_valid() == in_pieces.is_valid() && whole.text() == in_pieces.text(),
          "how a stream is cut makes no difference");
}

void ttrpc_frames(std::string_view input) {
  std::string buffer(input);
  std::vector<tasks::TaskAnswer> whole(3);
  const bool valid = tasks::take_task_answers(buffer, whole);
  require(input.ends_with(buffer), "frames are taken off the front");

  buffer.clear();
  std::vector<tasks::TaskAnswer> in_pieces(3);
  bool valid_so_far = true;
  for (const char byte : input) valid_so_far = valid_so_far && take_task_answers(buffer += byte, in_pieces);
  require(valid == valid_so_far && whole == in_pieces, "how a stream is cut makes no difference");
}

void last_words(std::string_view input) {
  LastWordsFinder finder;
  std::vector<std::string_view> lines = split(input, "\n");
  while (!lines.empty() && finder.add_earlier(lines.back())) lines.pop_back();
  require(finder.result(false).size() <= 600, "last words are bounded");
}

void goroutines(std::string_view input) {
  require(describe_lock_holders(input).size() <= 1000, "what is said of the stacks is bounded");
}

void log_line(std::string_view input) {
  require(pods::parse_stop_error(input).value_or(StopError{}).text.size() <= 600,
          "a stop's error is bounded");
  const std::optional<exec::ExecError> error = exec::parse_exec_error(input);
  if (!error) return;
  require(error->text.size() <= 200, "an error's text is bounded");
  require(error->container.empty() || (error->container.size() == 64 && contains(input, error->container)),
          "a container is named by its full id");
}

void cri_list(std::string_view input) {
  constexpr int state = cri::Container::kStateFieldNumber;
  const std::optional<std::uint64_t> digest = digest_of_cri_list(input, state);
  cri::ListContainersResponse list;
  if (!list.ParseFromString(std::string(input))) return;
  require(digest.has_value(), "a list that protobuf reads has a digest");
  const std::optional<std::uint64_t> in_order = digest_of_cri_list(list.SerializeAsString(), state);
  std::reverse(list.mutable_containers()->begin(), list.mutable_containers()->end());
  require(digest_of_cri_list(list.SerializeAsString(), state) == in_order, "its order makes no difference");
}

void version_banner(std::string_view input) {
  const std::optional<list::InstalledProgram> program = list::parse_banner(input);
  require(!program || (!program->version.empty() && program->version.size() <= 64), "a version is bounded");
}

}  // namespace

Target runtime_target() {
  return {{"http", http_reply},       {"exec", exec_stream},     {"ttrpc", ttrpc_frames},
          {"last-words", last_words}, {"log", log_line},         {"goroutines", goroutines},
          {"list", cri_list},         {"banner", version_banner}};
}

}  // namespace watchdog::fuzz
