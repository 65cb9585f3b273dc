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

enum Type : char { data = 0, headers = 1, settings = 4, continuation = 9, unassigned = 99 };
constexpr char end_stream = 1;
constexpr char end_headers = 4;

std::string frame(Type type, char flags, std::string_view payload) {
  const std::size_t stream = type == settings ? 0 : 1;
  return cat(big_endian(payload.size(), 3), static_cast<char>(type), flags, big_endian(stream, 4), payload);
}

std::string field(std::string_view name, std::string_view value) {
  return cat('\0', big_endian(name.size(), 1), name, big_endian(value.size(), 1), value);
}

const std::string greeting = frame(settings, 0, "");
const std::string reply_start =
    greeting +
    frame(headers, end_headers, field(":status", "200") + field("content-type", "application/grpc"));
const std::string reply_end = frame(headers, end_stream | end_headers, field("grpc-status", "0"));

std::string message_of(std::size_t size) {
  return frame(data, 0, '\0' + big_endian(size, 4));
}

}  // namespace http2

Result<std::string> call(const Script& script, Duration limit = call_timeout) {
  // A reply to a stream that is not open yet would be dropped, so the server waits for the method's name.
  const ScriptedSocket server(script, "/a.B/C");
  const auto connection = GrpcConnection::open(server.path(), Deadline(call_timeout), 1000);
  if (!connection) return connection.error();
  return connection->call_all({{"/a.B/C", ""}}, Deadline(limit))[0];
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

// Any other failure would count as a miss, and get a daemon restarted that answers.
TEST(BadDocker, AListWithTooManyValuesIsTooLarge) {
  std::string body = "[0";
  for (int count = 0; count < 1'000'000; ++count) body += ",0";
  const std::string reply =
      cat("HTTP/1.1 200 OK\r\nContent-Length: ", body.size() + 1, "\r\n\r\n", body, "]");
  const ScriptedSocket docker([&reply](Peer& peer) { peer.send(reply); }, "/v1.41/containers/json");
  const Endpoint endpoint{.kind = RuntimeKind::docker, .socket = docker.path(), .docker_api = "1.41"};
  EXPECT_THAT(list_docker({.endpoint = endpoint}, Deadline(call_timeout)), FailsWith(ErrorKind::too_large));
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
