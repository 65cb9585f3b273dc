#include "host/subprocess.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <csignal>
#include <iterator>
#include <optional>
#include <thread>

#include "base/redact.h"
#include "base/text.h"
#include "host/proc.h"
#include "host/unix_socket.h"

namespace watchdog {
namespace {

constexpr int exec_failed = 127;
constexpr std::size_t max_quoted_bytes = 400;
// What a transient unit's ExecStopPost= adds to the output of a command that has succeeded.
constexpr std::string_view unit_success = "exited\n0\n";

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// A file in memory that starts with `text`, and cannot grow.
Result<Fd> make_buffer(std::string_view text, std::size_t size) {
  Fd file(memfd_create("subprocess", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      (!text.empty() && pwrite(file.get(), text.data(), text.size(), 0) != std::ssize(text)) ||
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

// Rewrites the command to run as a transient unit. Every user can read a unit's Environment=, so the
// variables go in a file, which is returned and must stay open.
Result<Fd> wrap_in_unit(Program& program, Deadline deadline) {
  std::vector<std::string>& command = program.command;
  std::vector<std::string>& environment = program.environment;
  std::string text;
  for (const std::string_view variable : environment) {
    const std::string_view name = variable_name(variable);
    // systemd would log one whose name it does not accept, with its value.
    const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
    if (!std::ranges::all_of(name, is_plain)) continue;
    text += cat(name, "=\"", escape(variable.substr(name.size() + 1), "\"\\`$", '\\'), "\"\n");
  }
  Result<Fd> file = make_buffer(text, text.size());
  if (!file) return file;
  environment.clear();
  for (std::size_t index = 1; index < command.size(); ++index)
    command[index] = escape(command[index], "$", '$');
  command.insert(command.begin(), "--");
  if (!text.empty()) command.insert(command.begin(), "--property=EnvironmentFile=" + path_of(*file));
  // systemd-run also exits with 0 if it loses the bus, as in a shutdown, or if the command dies of SIGTERM.
  command.insert(command.begin(),
                 cat("--property=ExecStopPost=", find_program("printenv"), " EXIT_CODE EXIT_STATUS"));
  // Without the default dependencies, it also runs while the node boots or shuts down.
  command.insert(command.begin(), {find_program("systemd-run"), "--quiet", "--pipe", "--wait", "--collect",
                                   "--description=" + program.unit_description,
                                   "--property=DefaultDependencies=no", "--property=KillSignal=SIGKILL",
                                   cat("--property=RuntimeMaxSec=", deadline.left_ms() + 1, "ms")});
  return file;
}

Result<pid_t> spawn(Program& program, const Fd& output, const Fd& errors) {
  const std::vector<char*> arguments = pointers_to(program.command);
  const std::vector<char*> variables = pointers_to(program.environment);
  const Result<Fd> input = make_buffer(program.input, program.input.size());
  if (!input) return input.error();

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
  dup2(input->get(), STDIN_FILENO);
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

Result<std::string> run(Program program, const Fd& errors, Deadline deadline) {
  program.command[0] = find_program(program.command[0], program.environment);
  if (program.command[0].empty()) return Error{ErrorKind::not_found, "it could not be run"};
  const Result<Fd> variables = program.unit_description.empty() ? Fd() : wrap_in_unit(program, deadline);
  if (!variables) return variables.error();
  if (std::ranges::count(program.environment, "PATH", variable_name) == 0)
    program.environment.push_back(cat("PATH=", usual_path));
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return errno_error("socketpair");
  const Fd input(ends[0]);
  fcntl(input.get(), F_SETFL, O_NONBLOCK);
  const auto pid = spawn(program, Fd(ends[1]), errors);
  if (!pid) return pid.error();

  auto output = read_to_end(input, deadline);
  const auto end = wait_for_end(*pid, output ? deadline : Deadline(0s));
  kill_and_reap(*pid);
  if (output.failed_with(ErrorKind::too_large)) return output;
  if (!output || !end) return Error{ErrorKind::timeout, "it did not finish in time"};
  if (end->si_code != CLD_EXITED) return Error{ErrorKind::failed, cat("it died of signal ", end->si_status)};
  if (end->si_status == exec_failed) return Error{ErrorKind::not_found, "it could not be run"};
  if (end->si_status != 0) return Error{ErrorKind::failed, cat("it exited with ", end->si_status)};
  if (program.unit_description.empty()) return output;
  if (!output->ends_with(unit_success)) return Error{ErrorKind::failed, "it failed or was killed"};
  return output->substr(0, output->size() - unit_success.size());
}

// Long, or of letters and digits mixed, and not a path.
bool may_be_token(std::string_view word) {
  const auto digits =
      std::ranges::count_if(word, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  const bool has_letter =
      std::ranges::any_of(word, [](unsigned char letter) { return std::isalpha(letter) != 0; });
  return !word.starts_with('/') && has_letter && word.size() >= (digits > 0 ? 16U : 32U);
}

}  // namespace

std::string quote_errors(std::string text, const Program& program) {
  text.resize(std::min(text.size(), text.find('\0')));
  text = redact(text);
  std::vector<std::string> secrets = program.secrets;
  for (const std::string_view variable : program.environment) {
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

// Not execvp(), which hands a file without "#!" to a shell.
std::string find_program(const std::string& name, const std::vector<std::string>& environment) {
  if (contains(name, "/")) return access(name.c_str(), X_OK) == 0 ? name : "";
  const auto variable = std::ranges::find(environment, "PATH", variable_name);
  const std::string_view path = variable == environment.end()
                                    ? usual_path
                                    : std::string_view(*variable).substr(variable->find('=') + 1);
  for (const std::string_view folder : split(path, ":")) {
    std::string program = cat(folder, '/', name);
    if (folder.starts_with('/') && access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

ProgramResult run_program(const Program& program, Deadline deadline) {
  const Result<Fd> errors = make_buffer("", mebibyte / 2);
  if (!errors) return {errors.error(), ""};
  Result<std::string> output = run(program, *errors, deadline);
  return {std::move(output), quote_errors(read_or_empty(path_of(*errors)), program)};
}

}  // namespace watchdog
