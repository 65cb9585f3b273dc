#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "base/json.h"
#include "base/text.h"
#include "clients/kubernetes/formats.h"
#include "clients/kubernetes/kubeconfig.h"
#include "host/proc.h"
#include "host/subprocess.h"

namespace watchdog::kubernetes {
namespace {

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

// Our unit's sandbox breaks plugins that compile at run time or use a TPM, and no child can shed it.
bool needs_own_unit() {
  return geteuid() == 0 && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 &&
         exists("/run/dbus/system_bus_socket");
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
  const ProgramResult ran =
      run_program({.command = plugin.command,
                   .environment = environment_for(plugin),
                   .unit_description = needs_own_unit() ? "Credential plugin for runtime-watchdog" : ""},
                  deadline);
  auto credential = parse_credential(ran.output);
  if (!credential)
    return failure(cat(credential.error().message, ran.errors.empty() ? "" : ": ", ran.errors));
  cached.plugin = plugin;
  cached.credential = *credential;
  cached.valid = true;
  return credential;
}

void forget_credential() {
  cache().valid = false;
}

}  // namespace watchdog::kubernetes
