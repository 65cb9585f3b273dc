#include <gmock/gmock.h>

#include "base/text.h"
#include "checks/list/probes/probes.h"
#include "checks/tasks/probes/ttrpc.h"
#include "clients/grpc_connection.h"
#include "scripted_socket.h"

// Garbage, a byte at a time, and replies without end, over gRPC and ttrpc. For HTTP, see exec/http_test.cpp.
namespace watchdog {
namespace {

using namespace std::string_literals;
using Script = ScriptedSocket::Script;

constexpr Duration call_timeout = 60s;

Script drips(std::string reply) {
  return [reply = std::move(reply)](Peer& peer) {
    for (const char& byte : reply) {
      peer.send({&byte, 1});
      std::this_thread::sleep_for(200us);
    }
  };
}

Script repeats(std::string start, std::string piece, Duration pause = {}) {
  return [start = std::move(start), piece = std::move(piece), pause](Peer& peer) {
    peer.send(start);
    for (int count = 0; count < 1'000'000 && peer.send(piece); ++count) std::this_thread::sleep_for(pause);
  };
}

std::string big_endian(std::size_t number, std::size_t size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
  return bytes;
}

MATCHER_P(FailsWith, kind, "") {
  *result_listener << (arg ? "it succeeded" : arg.error().message);
  return arg.failed_with(kind) && !arg.error().message.empty();
}

namespace http2 {

enum Type : char {
  data = 0,
  headers = 1,
  reset = 3,
  settings = 4,
  window_update = 8,
  continuation = 9,
  unassigned = 99
};
constexpr char end_stream = 1;
constexpr char end_headers = 4;

std::string frame(Type type, char flags, std::string_view payload, std::size_t stream = 1) {
  return cat(big_endian(payload.size(), 3), static_cast<char>(type), flags, big_endian(stream, 4), payload);
}

std::string field(std::string_view name, std::string_view value) {
  return cat('\0', big_endian(name.size(), 1), name, big_endian(value.size(), 1), value);
}

const std::string greeting = frame(settings, 0, "", 0);
const std::string reply_start =
    greeting +
    frame(headers, end_headers, field(":status", "200") + field("content-type", "application/grpc"));
const std::string reply_end = frame(headers, end_stream | end_headers, field("grpc-status", "0"));

std::string message_of(std::size_t size, std::size_t stream = 1) {
  return frame(data, 0, '\0' + big_endian(size, 4), stream);
}

std::size_t number_in(std::string_view bytes) {
  std::size_t number = 0;
  for (const char byte : bytes) number = number << 8U | static_cast<unsigned char>(byte);
  return number;
}

// How many bytes flow control has allowed on this stream so far. Nothing once the client has reset it.
std::optional<std::size_t> window_of(std::string_view received, std::size_t stream) {
  constexpr std::size_t initial_window_setting = 4;
  std::size_t initial = 65535;
  std::map<std::size_t, std::size_t> updates;
  received.remove_prefix(received.find("SM\r\n\r\n") + 6);
  while (received.size() >= 9 && received.size() >= 9 + number_in(received.substr(0, 3))) {
    const std::string_view payload = received.substr(9, number_in(received.substr(0, 3)));
    const std::size_t id = number_in(received.substr(5, 4));
    if (received[3] == reset && id == stream) return std::nullopt;
    if (received[3] == window_update) updates[id] += number_in(payload);
    for (std::size_t at = 0; received[3] == settings && at < payload.size(); at += 6) {
      if (number_in(payload.substr(at, 2)) == initial_window_setting)
        initial = number_in(payload.substr(at + 2, 4));
    }
    received.remove_prefix(9 + payload.size());
  }
  return std::min(65535 + updates[0], initial + updates[stream]);
}

// Sends `piece` up to `count` times, as fast as the client allows. Returns how many bytes went.
std::size_t send_pieces(Peer& peer, std::size_t stream, const std::string& piece, std::size_t count) {
  constexpr std::size_t sent_before = 100;
  const std::string bytes = frame(data, 0, piece, stream);
  std::size_t sent = 0;
  while (sent < count * piece.size()) {
    const std::optional<std::size_t> window = window_of(peer.received, stream);
    if (!window) break;
    const bool fits = sent_before + sent + piece.size() <= *window;
    if (!(fits ? peer.send(bytes) : peer.receive())) break;
    if (fits) sent += piece.size();
  }
  return sent;
}

}  // namespace http2

// A reply to a stream that is not open yet would be dropped, so the server waits for the request.
const std::string request_end = "request";

Result<std::string> call(const Script& script, Duration limit = call_timeout) {
  const ScriptedSocket server(script, request_end);
  const auto connection = GrpcConnection::open(server.path(), Deadline(call_timeout), 1000);
  if (!connection) return connection.error();
  return connection->call_all({{"/a.B/C", request_end}}, Deadline(limit))[0];
}

TEST(BadGrpcServer, AReplyMayComeAByteAtATime) {
  using namespace http2;
  EXPECT_EQ(call(drips(reply_start + message_of(2) + frame(data, 0, "hi") + reply_end)).value_or(""), "hi");
}

TEST(BadGrpcServer, GarbageFailsWithoutWaitingForTheDeadline) {
  for (const std::string& start : {""s, http2::greeting, http2::reply_start}) {
    const Result<std::string> reply = call(repeats(start, "HTTP/1.1 400 Bad Request\r\n"));
    EXPECT_THAT(reply, testing::AnyOf(FailsWith(ErrorKind::failed), FailsWith(ErrorKind::refused)));
  }
}

TEST(BadGrpcServer, OneDeadlineCoversASlowReplyAndEndlessChatter) {
  using namespace http2;
  for (const Script& script : {repeats(reply_start + message_of(100'000), frame(data, 0, "a"), 10ms),
                               repeats(reply_start, frame(unassigned, 0, "a")),
                               repeats(greeting + frame(headers, 0, ""), frame(continuation, 0, ""))}) {
    EXPECT_THAT(call(script, 100ms), FailsWith(ErrorKind::timeout));
  }
}

TEST(BadGrpcServer, AMessageOverTheLimitIsRefused) {
  using namespace http2;
  const std::string reply =
      reply_start + message_of(2000) + frame(data, 0, std::string(2000, 'a')) + reply_end;
  EXPECT_THAT(call([&reply](Peer& peer) { peer.send(reply); }), FailsWith(ErrorKind::too_large));
}

TEST(BadGrpcServer, AMessageWithoutEndIsCutOff) {
  using namespace http2;
  constexpr std::size_t enough = 4 * GrpcConnection::reply_limit;
  std::size_t sent = 0;
  const Result<std::string> reply = call([&sent](Peer& peer) {
    peer.send(reply_start + message_of(1U << 30U));
    sent = send_pieces(peer, 1, std::string(16384, 'a'), enough / 16384);
  });
  EXPECT_THAT(reply, FailsWith(ErrorKind::too_large));
  EXPECT_LT(sent, enough);
}

TEST(BadGrpcServer, AnErrorMessageIsDecoded) {
  using namespace http2;
  const std::string status = field("grpc-status", "5") + field("grpc-message", "100%25%0Agone");
  const auto reply = call(drips(greeting + frame(headers, end_stream | end_headers, status)));
  ASSERT_THAT(reply, FailsWith(ErrorKind::not_found));
  EXPECT_EQ(reply.error().message, "100%\ngone");
}

TEST(BadGrpcServer, AListOfTooManyEmptyEntriesIsNotParsed) {
  using namespace http2;
  std::string entries;
  for (int count = 0; count < 1000; ++count) entries += "\n\0"s;
  // The streams are Version, ListContainers and ListPodSandbox.
  const Script answer = [&entries](Peer& peer) {
    peer.send(greeting);
    for (const std::size_t stream : {1U, 3U, 5U}) {
      const std::size_t pieces = stream == 3 ? max_list_entries / 1000 + 1 : 0;
      peer.send(frame(headers, end_headers,
                      field(":status", "200") + field("content-type", "application/grpc"), stream) +
                message_of(pieces * entries.size(), stream));
      send_pieces(peer, stream, entries, pieces);
      peer.send(frame(headers, end_stream | end_headers, field("grpc-status", "0"), stream));
    }
  };
  const ScriptedSocket crio(answer, "ListPodSandbox");
  const ListProbe probe{.endpoint = {RuntimeKind::crio, crio.path()}, .skip_status = true};
  EXPECT_THAT(list_over_grpc(probe, Deadline(call_timeout)), FailsWith(ErrorKind::too_large));
}

Result<ListReply> list_docker_with(const std::string& body, ListProbe probe = {}) {
  const std::string reply = cat("HTTP/1.1 200 OK\r\nContent-Length: ", body.size(), "\r\n\r\n", body);
  const ScriptedSocket docker([&reply](Peer& peer) { peer.send(reply); }, "/v1.41/containers/json");
  probe.endpoint = {.kind = RuntimeKind::docker, .socket = docker.path(), .docker_api = "1.41"};
  return list_docker(probe, Deadline(call_timeout));
}

TEST(DockerList, KeepsOnlyTheWantedLabelsAndIsReadAgainWhenTheyChange) {
  const std::string body = R"([{"Id": "a", "Labels": {"tier": "front", "team": "shop"}}])";
  const Result<ListReply> plain = list_docker_with(body);
  ASSERT_TRUE(plain && plain->inventory);
  EXPECT_THAT(plain->inventory->containers.at(0).labels, testing::IsEmpty());

  const Result<ListReply> labelled =
      list_docker_with(body, {.known_digest = plain->digest, .labels = {"tier"}});
  ASSERT_TRUE(labelled && labelled->inventory);
  EXPECT_THAT(labelled->inventory->containers.at(0).labels,
              testing::ElementsAre(testing::Pair("tier", "front")));
}

// Any other failure would count as a miss, and get a daemon restarted that answers.
TEST(BadDocker, AListWithTooManyValuesIsTooLarge) {
  std::string body = "[0";
  for (int count = 0; count < 1'000'000; ++count) body += ",0";
  EXPECT_THAT(list_docker_with(body + "]"), FailsWith(ErrorKind::too_large));
}

std::string ttrpc_header(std::size_t length) {
  return big_endian(length, 4) + big_endian(1, 4) + "\2\0"s;
}

const std::string task_is_running = ttrpc_header(4) + "\x12\2\x20\2";

tasks::Conversation ask_shim(Script script, Duration limit = call_timeout) {
  const ScriptedSocket shim(std::move(script), "State");
  return tasks::ask_task_states({{.socket = shim.path(), .tasks = {{"a"}, {"b"}}}}, Deadline(limit))[0];
}

TEST(BadShim, AnswersMayComeAByteAtATime) {
  std::string second = task_is_running;
  second[7] = 3;
  EXPECT_THAT(ask_shim(drips(task_is_running + second)).answers, testing::Each(tasks::TaskAnswer::running));
}

TEST(BadShim, GarbageAndAnEndlessFrameAreRefused) {
  for (const Script& script : {repeats("", "HTTP/1.1 400 Bad Request\r\n"),
                               repeats(ttrpc_header(1U << 30U), "a"), repeats(ttrpc_header(4), "\xff")}) {
    EXPECT_EQ(ask_shim(script).error.value_or(Error{}).message, "its reply is not ttrpc");
  }
}

TEST(BadShim, OneDeadlineCoversASlowAnswerAndOneThatIsRepeatedWithoutEnd) {
  for (const Script& script : {repeats(ttrpc_header(60'000), "a", 10ms), repeats("", task_is_running)}) {
    const tasks::Conversation conversation = ask_shim(script, 100ms);
    EXPECT_FALSE(conversation.error);
    EXPECT_EQ(conversation.answers.at(1), tasks::TaskAnswer::none);
  }
}

}  // namespace
}  // namespace watchdog
