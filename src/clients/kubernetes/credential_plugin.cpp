#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <csignal>
#include <mutex>
#include <thread>

#include "base/json.h"
#include "base/redact.h"
#include "base/text.h"
#include "clients/kubernetes/formats.h"
#include "clients/kubernetes/kubeconfig.h"
#include "host/proc.h"
#include "host/unix_socket.h"

namespace watchdog::kubernetes {
namespace {

constexpr int exec_failed = 127;
constexpr std::size_t max_quoted_bytes = 400;

struct Cache {
  std::timed_mutex mutex;
  CredentialPlugin plugin;
  Credential credential;
  std::atomic<bool> valid = false;
  std::string kubelet_environment;

  std::mutex kubelet_mutex;  // Unlike `mutex`, it is not held while a plugin runs.
  ProcessId kubelet;
};

Cache& cache() {
  static auto* const instance = new Cache;  // Watch threads may outlive main().
  return *instance;
}

std::string_view variable_name(std::string_view variable) {
  return variable.substr(0, variable.find('='));
}

// The caller holds the cache's mutex.
std::vector<std::string_view> inherited_environment(Cache& cached) {
  std::unique_lock lock(cached.kubelet_mutex);
  const ProcessId kubelet = cached.kubelet;
  lock.unlock();
  if (kubelet.pid != 0) {
    const std::string text = read_proc(kubelet.pid, "environ");
    if (!text.empty() && is_alive(kubelet)) cached.kubelet_environment = text;
  }
  std::vector<std::string_view> variables = split(cached.kubelet_environment, std::string_view("\0", 1));
  if (!variables.empty()) return variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  return variables;
}

// Leaves out what would let the plugin speak to systemd in another unit's name, or load code into it.
std::vector<std::string> environment_for(const CredentialPlugin& plugin) {
  std::vector<std::string> variables = plugin.environment;
  const auto add = [&variables](std::string_view variable) {
    const std::string_view name = variable_name(variable);
    if (name == variable || name == "NOTIFY_SOCKET" || name.starts_with("WATCHDOG_") ||
        name.starts_with("LD_"))
      return;
    if (std::ranges::count(variables, name, variable_name) == 0) variables.emplace_back(variable);
  };
  for (const std::string_view variable : inherited_environment(cache())) add(variable);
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

// A file in memory that cannot grow.
Result<Fd> make_buffer(std::size_t size) {
  Fd file(memfd_create("credential-plugin", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_GROW) != 0)
    return errno_error("memfd");
  return file;
}

std::string path_of(const Fd& file) {
  return proc_path(getpid(), cat("fd/", file.get()));
}

std::string escape(std::string_view text, std::string_view special, char prefix) {
  std::string escaped;
  for (const char letter : text) {
    if (special.find(letter) != special.npos) escaped += prefix;
    escaped += letter;
  }
  return escaped;
}

// Our unit's sandbox breaks plugins that compile at run time or use a TPM, and no child can shed it.
bool needs_own_unit() {
  return geteuid() == 0 && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 &&
         exists("/run/dbus/system_bus_socket");
}

// Rewrites the command to run as a transient unit. Every user can read a unit's Environment=, so the
// variables go in a file, which is returned and must stay open.
Result<Fd> wrap_in_unit(std::vector<std::string>& command, std::vector<std::string>& environment,
                        Deadline deadline) {
  std::string text;
  for (const std::string_view variable : environment) {
    const std::string_view name = variable_name(variable);
    // systemd would log one whose name it does not accept, with its value.
    const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
    if (!std::ranges::all_of(name, is_plain)) continue;
    text += cat(name, "=\"", escape(variable.substr(name.size() + 1), "\"\\`$", '\\'), "\"\n");
  }
  Result<Fd> file = make_buffer(text.size());
  if (!file) return file;
  if (write(file->get(), text.data(), text.size()) < 0) return errno_error("memfd");
  environment = {cat("PATH=", usual_path)};
  for (std::size_t index = 1; index < command.size(); ++index)
    command[index] = escape(command[index], "$", '$');
  command.insert(command.begin(),
                 {find_program("systemd-run", environment), "--quiet", "--pipe", "--wait", "--collect",
                  "--description=Credential plugin for runtime-watchdog", "--property=KillSignal=SIGKILL",
                  cat("--property=RuntimeMaxSec=", deadline.left_ms() + 1, "ms"),
                  "--property=EnvironmentFile=" + path_of(*file), "--"});
  return file;
}

Result<pid_t> spawn(std::vector<std::string> command, std::vector<std::string> environment, const Fd& output,
                    const Fd& errors) {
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
  dup2(errors.get(), STDERR_FILENO);
  close_range(STDERR_FILENO + 1, ~0U, 0);
  execve(arguments[0], arguments.data(), variables.data());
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

Result<std::string> run(std::vector<std::string> command, std::vector<std::string> environment,
                        const Fd& errors, Deadline deadline) {
  command[0] = find_program(command[0], environment);
  if (access(command[0].c_str(), X_OK) != 0) return Error{ErrorKind::not_found, "it could not be run"};
  const Result<Fd> variables = needs_own_unit() ? wrap_in_unit(command, environment, deadline) : Fd();
  if (!variables) return variables.error();
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return errno_error("socketpair");
  const Fd input(ends[0]);
  fcntl(input.get(), F_SETFL, O_NONBLOCK);
  const auto pid = spawn(std::move(command), std::move(environment), Fd(ends[1]), errors);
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

// Long, or of letters and digits mixed, and not a path.
bool may_be_token(std::string_view word) {
  const auto digits =
      std::ranges::count_if(word, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  const bool has_letter =
      std::ranges::any_of(word, [](unsigned char letter) { return std::isalpha(letter) != 0; });
  return !word.starts_with('/') && has_letter && word.size() >= (digits > 0 ? 16U : 32U);
}

// The end of the plugin's standard error. Any user may read our status, so what may be a secret is withheld.
std::string quote_errors(const Fd& errors, const std::vector<std::string>& environment) {
  std::string text = read_or_empty(path_of(errors));
  text.resize(std::min(text.size(), text.find('\0')));
  text = redact(text);
  std::vector<std::string> secrets;
  for (const std::string_view variable : environment) {
    const std::string name = lower_case(variable_name(variable));
    const bool secret = contains(name, "token") || contains(name, "secret") || contains(name, "pass");
    const std::string_view value = variable.substr(name.size() + 1);
    if (secret && value.size() > 3 && !value.starts_with('/')) secrets.emplace_back(value);
  }
  std::vector<std::string> words;
  for (const std::string_view word : split(text)) {
    const auto is_in_word = [word](const std::string& secret) { return contains(word, secret); };
    const bool hidden = std::ranges::any_of(split(word, "\"'=:,;()[]{}<>&?"), may_be_token) ||
                        std::ranges::any_of(secrets, is_in_word);
    words.emplace_back(hidden ? withheld : word);
  }
  const std::string line = join(words, " ");
  if (line.size() <= max_quoted_bytes) return printable(line);
  return "..." + printable(std::string_view(line).substr(line.size() - max_quoted_bytes));
}

}  // namespace

void use_environment_of(ProcessId process) {
  const std::lock_guard lock(cache().kubelet_mutex);
  cache().kubelet = process;
}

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
  const Result<Fd> errors = make_buffer(mebibyte / 2);
  if (!errors) return errors.error();
  const std::vector<std::string> environment = environment_for(plugin);
  auto credential = parse_credential(run(plugin.command, environment, *errors, deadline));
  if (!credential) {
    const std::string said = quote_errors(*errors, environment);
    return failure(cat(credential.error().message, said.empty() ? "" : ": ", said));
  }
  cached.plugin = plugin;
  cached.credential = *credential;
  cached.valid = true;
  return credential;
}

void forget_credential() {
  cache().valid = false;
}

}  // namespace watchdog::kubernetes
