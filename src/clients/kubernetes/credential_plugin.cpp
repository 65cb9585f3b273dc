#include "clients/kubernetes/credential_plugin.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

#include "base/json.h"
#include "base/text.h"
#include "clients/kubernetes/formats.h"
#include "host/file.h"
#include "host/process.h"
#include "host/unix_socket.h"

namespace watchdog::kubernetes {
namespace {

constexpr int exec_failed = 127;

struct Cache {
  std::timed_mutex mutex;
  CredentialPlugin plugin;
  Credential credential;
  std::atomic<bool> valid = false;
};

Cache& cache() {
  static auto* const instance = new Cache;  // Watch threads may outlive main().
  return *instance;
}

std::string_view variable_name(std::string_view variable) {
  return variable.substr(0, variable.find('='));
}

// Ours, less what would let the plugin speak to systemd in our name.
std::vector<std::string> environment_for(const CredentialPlugin& plugin) {
  std::vector<std::string> variables = plugin.environment;
  const auto add = [&variables](std::string_view variable) {
    const std::string_view name = variable_name(variable);
    if (name == "NOTIFY_SOCKET" || name.starts_with("WATCHDOG_")) return;
    if (std::ranges::count(variables, name, variable_name) == 0) variables.emplace_back(variable);
  };
  for (char** variable = environ; *variable != nullptr; ++variable) add(*variable);
  add(cat("PATH=", usual_path));
  return variables;
}

// Not execvp(), which hands a file without "#!" to a shell.
std::string find_program(const std::string& name, const std::vector<std::string>& environment) {
  if (contains(name, "/")) return name;
  const std::string_view path = *std::ranges::find(environment, "PATH", variable_name);
  for (const std::string_view folder : split(path.substr(path.find('=') + 1), ":")) {
    std::string program = cat(folder, '/', name);
    if (folder.starts_with('/') && access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

Result<pid_t> spawn(const CredentialPlugin& plugin, const Fd& output) {
  std::vector<std::string> command = plugin.command;
  std::vector<std::string> environment = environment_for(plugin);
  const std::string program = find_program(command[0], environment);
  const std::vector<char*> arguments = pointers_to(command);
  const std::vector<char*> variables = pointers_to(environment);
  const Fd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  if (!null) return errno_error("/dev/null");

  const pid_t pid = fork();
  if (pid < 0) return errno_error("fork");
  if (pid > 0) {
    setpgid(pid, pid);
    return pid;
  }
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  signal(SIGPIPE, SIG_DFL);
  dup2(output.get(), STDOUT_FILENO);
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDERR_FILENO);
  close_range(STDERR_FILENO + 1, ~0U, 0);
  execve(program.c_str(), arguments.data(), variables.data());
  _exit(exec_failed);
}

// Leaves the child unreaped, so that its pid cannot be reused before its group is killed.
std::optional<siginfo_t> wait_for_end(pid_t pid, Deadline deadline) {
  for (;; std::this_thread::sleep_for(5ms)) {
    siginfo_t end{};
    if (waitid(P_PID, static_cast<id_t>(pid), &end, WEXITED | WNOHANG | WNOWAIT) != 0) return std::nullopt;
    if (end.si_pid == pid) return end;
    if (deadline.passed()) return std::nullopt;
  }
}

void kill_and_reap(pid_t pid) {
  kill(-pid, SIGKILL);
  const auto reap = [pid] { waitpid(pid, nullptr, 0); };
  if (wait_for_end(pid, Deadline(200ms))) {
    reap();
  } else {
    std::thread(reap).detach();
  }
}

Result<std::string> read_to_end(const Fd& input, Deadline deadline) {
  std::string output;
  while (output.size() <= mebibyte) {
    const auto piece = receive_some(input.get(), 4096, deadline);
    if (!piece) return piece.error();
    if (piece->empty()) return output;
    output += *piece;
  }
  return Error{ErrorKind::too_large, "it printed more than 1 MiB"};
}

Result<std::string> run(const CredentialPlugin& plugin, Deadline deadline) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return errno_error("socketpair");
  const Fd input(ends[0]);
  fcntl(input.get(), F_SETFL, O_NONBLOCK);
  const auto pid = spawn(plugin, Fd(ends[1]));
  if (!pid) return pid.error();

  auto output = read_to_end(input, deadline);
  const auto end = wait_for_end(*pid, output ? deadline : Deadline(0s));
  kill_and_reap(*pid);
  if (output.failed_with(ErrorKind::too_large)) return output;
  if (!output || !end) return Error{ErrorKind::timeout, "it did not finish in time"};
  if (end->si_code != CLD_EXITED) return Error{ErrorKind::failed, cat("it died of signal ", end->si_status)};
  if (end->si_status == exec_failed) return Error{ErrorKind::not_found, "it could not be run"};
  if (end->si_status != 0) return Error{ErrorKind::failed, cat("it exited with ", end->si_status)};
  return output;
}

Result<Credential> parse_credential(const Result<std::string>& output) {
  if (!output) return output.error();
  const Json status = Json::parse(*output).value_or({})["status"];
  Credential credential{.token = std::string(trim(status["token"].text())),
                        .certificate_pem = status["clientCertificateData"].text(),
                        .key_pem = status["clientKeyData"].text(),
                        .expires = parse_timestamp(status["expirationTimestamp"].text())};
  if (credential.token.empty() && (credential.certificate_pem.empty() || credential.key_pem.empty())) {
    return Error{ErrorKind::invalid, "it printed no ExecCredential with a token or a certificate"};
  }
  return credential;
}

}  // namespace

Result<Credential> obtain_credential(const CredentialPlugin& plugin, Deadline deadline) {
  const auto failure = [&plugin](std::string_view cause) {
    return Error{ErrorKind::denied, cat("credential plugin ", plugin.command[0], ": ", cause)};
  };
  Cache& cached = cache();
  const std::unique_lock lock(cached.mutex, deadline.left());
  if (!lock) return failure("it did not finish in time");
  const std::optional<WallTime> expires = cached.credential.expires;
  if (cached.valid && cached.plugin == plugin && (!expires || wall_time_now() + 10s < *expires)) {
    return cached.credential;
  }
  auto credential = parse_credential(run(plugin, deadline));
  if (!credential) return failure(credential.error().message);
  cached.plugin = plugin;
  cached.credential = *credential;
  cached.valid = true;
  return credential;
}

void forget_credential() {
  cache().valid = false;
}

}  // namespace watchdog::kubernetes
