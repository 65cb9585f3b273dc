#include "checks/list/versions.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "checks/list/reasons.h"
#include "engine/modules.h"
#include "engine/probe.h"

namespace watchdog::list {
namespace {

constexpr Key version_period =
    duration_key("Rule KnownBadVersion", "PeriodSec", 5min,
                 "How often the OCI runtime's version and the lists of bad versions are read.", 1s);
constexpr Duration probe_timeout = 4s;

constexpr std::array<std::string_view, 6> components{"runc",   "crun", "containerd",
                                                     "docker", "crio", "cri-dockerd"};
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::string_view no_break_space = "\xC2\xA0";

// Packagers write 1.0.0-rc93 as v1.0.0-rc93 or 1.0.0~rc93.
std::string normalize(std::string_view version) {
  std::string text = lower_case(trim(version));
  if (text.starts_with('v')) text.erase(0, 1);
  std::replace(text.begin(), text.end(), '~', '-');
  return text;
}

// 1.7.14 covers 1.7.14-k3s1 and 1.7.14+unknown, and 1.7.1 covers neither.
bool covers(const std::string& pattern, const std::string& version) {
  return matches_glob(pattern, version) || matches_glob(pattern + "-*", version) ||
         matches_glob(pattern + "+*", version);
}

Result<BadVersion> parse_entry(std::vector<std::string> words) {
  BadVersion entry{.ignore = equal_ignoring_case(words[0], "ignore")};
  if (entry.ignore) words.erase(words.begin());
  if (entry.ignore ? words.size() != 2 : words.size() < 4) {
    return invalid("write COMPONENT VERSION URL PROBLEM, or: ignore COMPONENT VERSION");
  }
  entry.component = lower_case(words[0]);
  if (entry.component == "cri-o") entry.component = "crio";
  if (std::ranges::count(components, entry.component) == 0) {
    return invalid(cat("unknown component \"", printable(shorten(words[0], 40)), "\"; use one of ",
                       join({components.begin(), components.end()}, ", ")));
  }
  entry.version = normalize(words[1]);
  if (entry.version.find_first_of("0123456789*") != 0 ||
      entry.version.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz.+-_*?") != std::string::npos) {
    return invalid(
        cat('"', printable(shorten(words[1], 40)), "\" is not a version; write one such as 1.7.14 or 1.7.*"));
  }
  if (entry.ignore) return entry;
  entry.source = words[2];
  if (!contains(entry.source, "://")) {
    return invalid(cat('"', printable(shorten(entry.source, 40)), "\" is not a URL; the source comes third"));
  }
  entry.problem = join({words.begin() + 3, words.end()}, " ");
  return entry;
}

std::vector<std::string> words_of(std::string line) {
  for (const std::string_view blank : {byte_order_mark, no_break_space}) {
    for (std::size_t at = line.find(blank); at != std::string::npos; at = line.find(blank, at)) {
      line.replace(at, blank.size(), " ");
    }
  }
  std::vector<std::string> words;
  for (const std::string_view word : split(line, " \t")) {
    if (word == "#" || (words.empty() && (word[0] == '#' || word[0] == ';'))) break;
    words.emplace_back(word);
  }
  return words;
}

class VersionCheck final : public Check {
 public:
  CheckInfo info() const override { return checks::list; }

  void advance(Context& context) override {
    std::vector<VersionedDaemon> daemons = versioned_daemons(context.node.runtimes);
    // An upgrade restarts the daemon.
    if (daemons != daemons_ && context.time_left() > probe_timeout) probe_.hurry();
    if (daemons.empty() || !probe_.due(context, context.policy.duration(version_period))) return;
    daemons_ = std::move(daemons);
    probe_.start(context, {daemons_}, probe_timeout, [this](Context& later, const Result<Versions>& reply) {
      const std::string problem = reply ? shorten(join(reply->known.mistakes, "; "), 1000)
                                        : cat("cannot compare versions: ", reply.error().message);
      if (!problem.empty() && problem != problem_) later.log(LogLevel::warning, problem);
      problem_ = problem;
    });
  }

  void report(const Context& context, Report& report) const override {
    if (!problem_.empty()) report.checks.push_back({.check = info(), .detail = problem_, .idle = true});
    if (!probe_.reply()) return;
    std::set<std::string> reported;
    for (const InstalledProgram& program : installed(context.node)) {
      const BadVersion* bad = probe_.reply()->known.find(program.component, program.version);
      if (bad == nullptr) continue;
      std::string subject = cat("version/", program.component, '/', bad->version);
      if (!reported.insert(subject).second) continue;
      Finding finding =
          make_finding(reasons::KnownBadVersion, std::move(subject),
                       cat(program.component, ' ', program.version, " is known to be bad: ", bad->problem),
                       cat("install another version of ", program.component, "; see ", bad->source));
      finding.runtime = program.runtime;
      finding.path = program.path;
      report.findings.push_back(std::move(finding));
    }
  }

  bool settled(const Context& context) const override {
    return context.node.discovered && (context.node.runtimes.empty() || probe_.finished());
  }

 private:
  std::vector<InstalledProgram> installed(const NodeView& node) const {
    std::vector<InstalledProgram> programs = probe_.reply()->oci_runtimes;
    for (const Runtime& runtime : node.runtimes) {
      if (std::ranges::count(programs, runtime.name, &InstalledProgram::runtime) == 0) {
        programs.push_back({runtime.name, "runc", runtime.runc_version});
      }
      programs.push_back({runtime.name, std::string(name_of(runtime.endpoint.kind)), runtime.version});
    }
    return programs;
  }

  Probe<VersionsRequest> probe_{"versions"};
  std::vector<VersionedDaemon> daemons_;
  std::string problem_;
};

}  // namespace

std::vector<VersionedDaemon> versioned_daemons(const std::vector<Runtime>& runtimes) {
  std::vector<VersionedDaemon> daemons;
  for (const Runtime& runtime : runtimes) {
    daemons.push_back({runtime.name, runtime.endpoint.kind, runtime.process, runtime.state_dir});
    for (const Runtime& lower : runtimes) {
      if (lower.name == runtime.depends_on) daemons.back().state_dir = lower.state_dir;
    }
  }
  return daemons;
}

void BadVersionList::add_file(std::string_view text, std::string_view file_name) {
  if (text.find('\0') != std::string_view::npos) {
    mistakes.push_back(cat(file_name, ":1: the file holds NUL bytes; save it as UTF-8"));
    return;
  }
  for (int number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::vector<std::string> words = words_of(std::string(text.substr(0, end)));
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
    if (words.empty()) continue;
    if (Result<BadVersion> entry = parse_entry(words)) {
      entries.push_back(std::move(*entry));
    } else {
      mistakes.push_back(cat(file_name, ':', number, ": ", entry.error().message));
    }
  }
}

const BadVersion* BadVersionList::find(std::string_view component, std::string_view version) const {
  const std::string installed = normalize(version);
  if (installed.empty()) return nullptr;
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (entry->component == component && covers(entry->version, installed)) {
      return entry->ignore ? nullptr : &*entry;
    }
  }
  return nullptr;
}

void add_version_check(Modules& modules) {
  modules.checks.push_back(std::make_unique<VersionCheck>());
  modules.add({version_period});
}

}  // namespace watchdog::list
