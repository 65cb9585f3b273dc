#include "checks/exec/log_line.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "engine/inventory.h"

namespace watchdog::exec {
namespace {

constexpr std::size_t max_text_size = 200;

// In lower case, since crun capitalises what runc does not.
constexpr std::array<std::string_view, 11> harmless{
    "executable file",  // "... not found", in runc's words and in crun's.
    "no such file or directory",
    "permission denied",
    "it is not executable",
    "open executable",
    "code = notfound",
    "container_exited",
    "in a stopped",
    "in a deleted",
    "in a paused",
    "is not running",
};

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Takes the rest of a quoted string off `text`. Escapes stay as they are.
std::string_view take_quoted(std::string_view& text) {
  std::size_t end = 0;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  const std::string_view value = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return value;
}

// The value of `key="…"` or `"key":"…"`. It steps over other strings, in which a container may have
// written anything.
std::string_view field(std::string_view text, std::string_view key) {
  for (std::size_t quote = text.find('"'); quote != std::string_view::npos; quote = text.find('"')) {
    const std::string_view before = text.substr(0, quote);
    text.remove_prefix(quote + 1);
    const std::string_view value = take_quoted(text);
    if (before.ends_with(cat(' ', key, '='))) return value;
    if (value == key && consume(text, ":\"")) return take_quoted(text);
  }
  return "";
}

std::string leading_id(std::string_view text) {
  const std::string_view id = text.substr(0, text.find_first_not_of("0123456789abcdef"));
  return std::string(is_container_id(id) ? id : "");
}

ExecError make_error(bool from_kubelet, std::string_view id, std::string_view text) {
  return {from_kubelet, leading_id(id), std::string(text)};
}

std::optional<ExecError> parse_klog(std::string_view message) {
  if (consume(message, "\"ExecSync cmd from runtime service failed\"")) {
    return make_error(true, field(message, "containerID"), field(message, "err"));
  }
  // Up to Kubernetes 1.20.
  const std::string_view text = text_after(message, " from runtime service failed: ");
  if (!text.empty() && consume(message, "ExecSync ")) return make_error(true, message, text);
  return std::nullopt;
}

std::optional<ExecError> parse_structured(std::string_view line) {
  std::string_view message = field(line, "msg");
  if (message == "ExecSync cmd from runtime service failed") {
    return make_error(true, field(line, "containerID"), field(line, "err"));
  }
  if (message.ends_with("\\\" failed") && consume(message, "ExecSync for \\\"")) {
    return make_error(false, message, field(line, "error"));
  }
  if (contains(message, " error: ") && consume(message, "Health check for container ")) {
    return make_error(false, message, text_after(message, " error: "));
  }
  if (message.starts_with("Error running exec ")) return make_error(false, "", text_after(message, ": "));
  return std::nullopt;
}

}  // namespace

std::string_view cause_without_command(std::string_view error) {
  const std::string text = lower_case(error);
  for (const std::string_view cause :
       {"executable file not found", "not found in $path", "no such file or directory", "permission denied",
        "operation not permitted", "exec format error", "is a directory", "unable to find user",
        "too many open files", "cannot allocate memory", "resource temporarily unavailable",
        "no space left on device", "read-only file system", "deadline exceeded", "timed out", "ttrpc: closed",
        "connection refused", "connection reset", "broken pipe"}) {
    if (contains(text, cause)) return cause;
  }
  return "an error that the runtime's log has in full";
}

std::optional<ExecError> parse_exec_error(std::string_view line) {
  if (!contains(line, "xec") && !contains(line, "Health check")) return std::nullopt;
  std::optional<ExecError> error;
  if (line.starts_with('E')) error = parse_klog(text_after(line, "] "));
  if (line.starts_with("time=") || line.starts_with('{')) error = parse_structured(line);
  if (!error) return std::nullopt;
  const auto mentions = [text = lower_case(error->text)](std::string_view phrase) {
    return contains(text, phrase);
  };
  if (std::any_of(harmless.begin(), harmless.end(), mentions)) return std::nullopt;
  // This is how containerd and Docker log a client that hangs up, as our own checks do at their deadline.
  if (!error->from_kubelet && (mentions("failed to kill exec") || mentions("exec attach failed")))
    return std::nullopt;
  error->text = shorten(error->text, max_text_size);
  return error;
}

}  // namespace watchdog::exec
