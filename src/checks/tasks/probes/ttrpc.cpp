#include "checks/tasks/probes/ttrpc.h"

#include <poll.h>

#include <algorithm>

#include "base/text.h"
#include "containerd.pb.h"
#include "host/unix_socket.h"

namespace watchdog::tasks {
namespace {

// A frame starts with its length and its stream, each four bytes and big-endian, then its type and its flags.
constexpr std::size_t header_size = 10;
constexpr std::size_t max_frame_size = std::size_t{64} * 1024;
constexpr char request_type = 1;
constexpr char response_type = 2;
constexpr int not_found_code = 5;

void append_uint32(std::string& out, std::size_t number) {
  for (const unsigned shift : {24U, 16U, 8U, 0U}) out += static_cast<char>(number >> shift);
}

std::size_t read_uint32(std::string_view in, std::size_t offset) {
  std::size_t number = 0;
  for (const char byte : in.substr(offset, 4)) number = number << 8U | static_cast<unsigned char>(byte);
  return number;
}

// A client's streams have odd numbers: task N goes on stream 2N + 1.
std::string state_requests(const Shim& target) {
  std::string frames;
  task_api::Request request;
  request.set_service(cat("containerd.task.v", target.task_api, ".Task"));
  request.set_method("State");
  for (std::size_t index = 0; index < target.tasks.size(); ++index) {
    task_api::IdRequest task;
    task.set_id(target.tasks[index].id);
    request.set_payload(task.SerializeAsString());
    const std::string body = request.SerializeAsString();
    append_uint32(frames, body.size());
    append_uint32(frames, 2 * index + 1);
    frames += cat(request_type, '\0', body);
  }
  return frames;
}

TaskAnswer answer_in(const task_api::Response& response) {
  if (response.status().code() == not_found_code) return TaskAnswer::absent;
  task_api::StateResponse state;
  const bool running = state.ParseFromString(response.payload()) && state.status() == task_api::TASK_RUNNING;
  return running ? TaskAnswer::running : TaskAnswer::other;
}

struct Connection {
  Fd socket;
  Conversation* conversation;
  std::string buffer;
};

Result<Fd> send_requests(const Shim& target) {
  if (target.socket.empty()) return Error{ErrorKind::unimplemented, "it has no local ttrpc socket"};
  // Neither call waits, so that a shim with a full backlog cannot hold up the others.
  Result<Fd> socket = connect_unix(target.socket, Deadline(0s));
  if (!socket) return socket;
  if (const Result<Done> sent = send_all(socket->get(), state_requests(target), Deadline(0s)); !sent) {
    return sent.error();
  }
  return socket;
}

// Returns whether more is to come.
bool receive(Connection& each) {
  Conversation& conversation = *each.conversation;
  const Result<std::string> bytes = receive_some(each.socket.get(), 4096, Deadline(0s));
  if (bytes.failed_with(ErrorKind::timeout)) return true;
  if (!bytes || bytes->empty()) {
    conversation.error = bytes ? Error{ErrorKind::refused, "it closed the connection"} : bytes.error();
    return false;
  }
  each.buffer += *bytes;
  if (!take_task_answers(each.buffer, conversation.answers, &conversation.states)) {
    conversation.error = Error{ErrorKind::invalid, "its reply is not ttrpc"};
    return false;
  }
  return std::ranges::count(conversation.answers, TaskAnswer::none) > 0;
}

}  // namespace

bool take_task_answers(std::string& buffer, std::vector<TaskAnswer>& answers,
                       std::map<std::size_t, std::string>* states) {
  while (buffer.size() >= header_size) {
    const std::size_t length = read_uint32(buffer, 0);
    const std::size_t index = read_uint32(buffer, 4) / 2;
    if (length > max_frame_size || index >= answers.size() || buffer[8] != response_type) return false;
    if (buffer.size() < header_size + length) break;
    task_api::Response response;
    if (!response.ParseFromString(buffer.substr(header_size, length))) return false;
    answers[index] = answer_in(response);
    if (states != nullptr) (*states)[index] = response.payload();
    buffer.erase(0, header_size + length);
  }
  return true;
}

std::vector<Conversation> ask_task_states(const std::vector<Shim>& shims, Deadline deadline) {
  std::vector<Conversation> conversations(shims.size());
  std::vector<Connection> open;
  for (std::size_t index = 0; index < shims.size(); ++index) {
    if (shims[index].tasks.empty()) continue;
    conversations[index].answers.resize(shims[index].tasks.size(), TaskAnswer::none);
    if (Result<Fd> socket = send_requests(shims[index])) {
      open.push_back({std::move(*socket), &conversations[index]});
    } else if (!socket.failed_with(ErrorKind::timeout)) {
      conversations[index].error = socket.error();
    }
  }
  // One more poll after the deadline, so that our own delay is not taken for their silence.
  for (bool last = false; !open.empty() && !last;) {
    last = deadline.passed();
    std::vector<pollfd> waited;
    waited.reserve(open.size());
    for (const Connection& each : open) waited.push_back({each.socket.get(), POLLIN, 0});
    if (poll(waited.data(), waited.size(), deadline.left_ms()) < 0 && errno != EINTR) {
      for (const Connection& each : open) each.conversation->error = Error{ErrorKind::local, "poll failed"};
      break;
    }
    for (std::size_t index = 0; index < open.size(); ++index) {
      if (waited[index].revents != 0 && !receive(open[index])) open[index].socket = Fd();
    }
    std::erase_if(open, [](const Connection& each) { return !each.socket; });
  }
  return conversations;
}

}  // namespace watchdog::tasks
