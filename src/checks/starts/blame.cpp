#include "checks/starts/blame.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <span>

#include "base/text.h"

namespace watchdog::starts {
namespace {

using Words = std::set<std::string>;

constexpr std::string_view punctuation = " \t\n\"'`\\/:;,.=()[]{}<>_-@~?&";
constexpr std::size_t unproven_images = 3;

const Spec* spec_of(const Start& start, const BlameContext& context) {
  const auto found = context.specs.find(start.id);
  return found == context.specs.end() ? nullptr : &found->second;
}

// Without the ids, numbers and addresses, which differ in each attempt.
Words words_of(std::string_view text) {
  Words words;
  for (const std::string_view word : split(text, punctuation)) {
    if (word.find_first_of("0123456789") == std::string_view::npos &&
        word.find_first_not_of("abcdef") != std::string_view::npos)
      words.emplace(word);
  }
  return words;
}

// Whether `name` stands by itself in the text, and is not just part of a word or a path.
bool mentions(std::string_view text, std::string_view name) {
  constexpr std::string_view bounds = " \"'`\\:;,=()[]";
  if (name.empty()) return contains(text, "\"\"");
  for (std::size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    const bool begins = at == 0 || contains(bounds, text.substr(at - 1, 1));
    if (begins && contains(bounds, text.substr(at + name.size(), 1))) return true;
  }
  return false;
}

// Less the kubelet's introduction to a volume's error, which names the volume and the pod whatever went
// wrong.
std::string_view error_of(const Start& start) {
  if (!start.error) return "";
  const std::string_view text = start.error->text;
  const std::size_t end = start.stage == PodStage::volumes ? text.find("\") : ") : std::string_view::npos;
  return end == std::string_view::npos ? text : text.substr(end + 5);
}

bool acts_on(const Option& option, const Start& start) {
  const bool may_be_network = start.stage == PodStage::sandbox && !start.error;
  return option.from <= (may_be_network ? PodStage::network : start.stage) && start.stage <= option.to;
}

// The node's folders also hold the root file systems of containers and their volumes, which are their own.
bool is_about_node_folder(const Start& start, const BlameContext& context) {
  const Spec* spec = spec_of(start, context);
  const std::string_view text = error_of(start);
  if (contains(text, "/merged/") ||
      (contains(text, "/volume") && (spec == nullptr || spec->external_volumes)))
    return false;
  return std::ranges::any_of(context.node_folders, [text](const std::string& folder) {
    return !folder.empty() && contains(text, folder + '/');
  });
}

// The kubelet has one reason for every failed pull, so only the text tells that a registry answered and said
// no.
bool is_refused_by_registry(const Start& start) {
  const std::string text = lower_case(error_of(start));
  return std::ranges::any_of(
      std::array{"not found", "unknown", "denied", "unauthorized", "forbidden", "no match"},
      [&text](const char* answer) { return contains(text, answer); });
}

// The kubelet limits the rate of pulls, and gives up on one that is slow. The next may take long and succeed.
bool is_put_off_by_kubelet(const Start& start) {
  return contains(error_of(start), "pull QPS exceeded") || contains(error_of(start), "context canceled");
}

// The command may be the image's, which we do not know. This is how runc and crun say that they cannot run
// it.
bool is_about_command(const Start& start) {
  const std::string_view text = error_of(start);
  const std::size_t process = text.find("container process");
  const bool from_runc = process != std::string_view::npos && contains(text.substr(process), "exec: ");
  const bool from_crun = std::ranges::any_of(
      std::array{"executable file `", "open executable", "it is not executable", "` is not a regular file"},
      [text](const char* words) { return contains(text, words); });
  return (from_runc || from_crun) && !contains(text, " hook");
}

std::string find_own_fault(const Start& start, const BlameContext& context) {
  const Spec* spec = spec_of(start, context);
  const std::string reason = start.error ? start.error->reason : "";
  if (start.stage == PodStage::hook) return "the hook is the pod's own";
  if (start.stage == PodStage::admission && start.error && reason != "Evicted" &&
      reason != "UnexpectedAdmissionError")
    return "the pod does not fit this node";
  if (start.stage == PodStage::volumes && (spec == nullptr || !start.error))
    return "a volume may wait for something outside the node";
  if (start.stage == PodStage::volumes && spec->external_volumes && !reason.starts_with("MountVolume"))
    return "attaching a volume and changing its owner take time";
  if (start.stage == PodStage::image && (!start.error || is_put_off_by_kubelet(start)))
    return "a pull takes time";
  if (start.stage == PodStage::image && reason != "ImageInspectError" &&
      !is_about_node_folder(start, context) &&
      ((reason != "ErrImagePull" && reason != "RegistryUnavailable") || is_refused_by_registry(start)))
    return "its image is not to be had";
  if (start.stage == PodStage::config && !is_about_node_folder(start, context))
    return "the configuration is the pod's own";
  if (is_about_command(start)) return "its command cannot be run";
  // Much about a creation is the caller's choice, and Docker's log does not tell who called.
  if (start.stage == PodStage::create && start.settings_lost && !is_about_node_folder(start, context))
    return "what was asked for is not known";
  if (spec == nullptr) return "";
  for (const Option& option : spec->options) {
    if (option.name.empty() && acts_on(option, start) && mentions(error_of(start), option.value))
      return "the error names something that it asks for";
  }
  return "";
}

// Each controller names what it makes after itself, and adds a number or some random characters.
std::string guess_owner(std::string name) {
  for (std::size_t dash = name.rfind('-'); dash != std::string::npos; dash = name.rfind('-')) {
    const std::string_view suffix = std::string_view(name).substr(dash + 1);
    const bool generated = suffix.size() >= 5 && suffix.find_first_of("aeiou/") == std::string_view::npos;
    if (!generated && !parse_integer(suffix)) break;
    name.resize(dash);
  }
  return name;
}

std::string repository_of(const std::string& image) {
  return image.substr(0, image.find_first_of(":@", image.rfind('/') + 1));
}

std::string registry_of(const std::string& image) {
  const std::string host = image.substr(0, image.find('/'));
  return host != image && (host.find_first_of(".:") != std::string::npos || host == "localhost")
             ? host
             : "docker.io";
}

struct Failure {
  const Start* start = nullptr;
  Words error;
  Words names;
  Words suspects;  // What about the workload itself could explain the failure.
  Words owners;
  bool doubts_owner = false;
};

// `proven` has the options of the workloads that run.
Failure examine(const Start& start, const BlameContext& context, const Words& proven) {
  const Spec* spec = spec_of(start, context);
  Failure failure{&start, words_of(error_of(start)),
                  words_of(cat(start.name, ' ', start.container, ' ', start.image))};
  if (start.settings_lost) return failure;
  failure.owners.insert("owner " + guess_owner(start.name));
  if (spec != nullptr && !spec->owner.empty()) failure.owners.insert("owner " + spec->owner);
  // A pod's spec has next to no say in its cgroup, its folders and its network.
  const bool unknown =
      spec == nullptr && !start.has_run && start.stage != PodStage::setup && start.stage != PodStage::network;
  // Storage can fail for a pod that has run, and the replicas of a StatefulSet each have a claim of their
  // own.
  const bool needs_storage =
      spec != nullptr && spec->external_volumes &&
      (start.stage == PodStage::volumes || contains(error_of(start), "/volume") ||
       (start.stage == PodStage::create && (!start.error || contains(error_of(start), "deadline"))));
  failure.doubts_owner = unknown || needs_storage || start.overtaken;

  const bool pulls = start.stage == PodStage::image && !is_about_node_folder(start, context);
  const bool uses_image = start.stage == PodStage::create || (start.stage == PodStage::start && start.error);
  if (pulls) failure.suspects.insert("image " + start.image);
  if (uses_image && !start.image_works) failure.suspects.insert("image " + repository_of(start.image));
  if (spec == nullptr || (start.has_run && !needs_storage)) return failure;
  for (const Option& option : spec->options) {
    if (!option.name.empty() && acts_on(option, start) &&
        (needs_storage || !proven.contains(option.name + option.value)))
      failure.suspects.insert(option.name);
  }
  return failure;
}

// Whether the two errors differ in nothing but the names of their workloads.
bool are_alike(const Failure& a, const Failure& b) {
  std::vector<std::string> different;
  std::ranges::set_symmetric_difference(a.error, b.error, std::back_inserter(different));
  return a.start->stage == b.start->stage && std::ranges::all_of(different, [&](const std::string& word) {
           return a.names.contains(word) || b.names.contains(word);
         });
}

bool has_common_suspect(std::span<const Failure> group) {
  return std::ranges::any_of(group.front().suspects, [&group](const std::string& suspect) {
    return std::ranges::all_of(group, [&](const Failure& other) { return other.suspects.contains(suspect); });
  });
}

// A misspelt registry fails like one that is down. So it takes an image that is known to exist, or several
// repositories of a registry that has served this node, or several registries.
bool may_be_misspelt(std::span<const Failure> group, const Words& registries) {
  Words sources;
  for (const Failure& failure : group) {
    const Start& start = *failure.start;
    if (start.stage != PodStage::image || start.image_works || failure.suspects.empty()) return false;
    const std::string registry = registry_of(start.image);
    sources.insert(registries.contains(registry) ? repository_of(start.image) : registry);
  }
  return sources.size() < unproven_images;
}

// Knowing less about one member must not make it look unrelated to the others. False if nothing is known.
bool share_suspects(std::vector<Failure>& group) {
  const bool doubts_owner = std::ranges::any_of(group, &Failure::doubts_owner);
  for (Failure& failure : group) {
    if (doubts_owner) failure.suspects.merge(failure.owners);
  }
  const auto known =
      std::ranges::find_if(group, [](const Failure& failure) { return !failure.start->settings_lost; });
  // A creation that has come this far failed on a file of Docker's own.
  if (known == group.end()) return group.front().start->stage == PodStage::create;
  for (Failure& failure : group) {
    if (failure.start->settings_lost) failure.suspects = known->suspects;
  }
  return true;
}

}  // namespace

std::vector<std::vector<Start>> find_node_faults(std::vector<Start>& starts, const BlameContext& context) {
  if (starts.empty()) return {};
  Words proven;
  Words registries;
  for (const auto& [id, spec] : context.specs) {
    if (!spec.running) continue;
    for (const Option& option : spec.options) proven.insert(option.name + option.value);
    for (const ContainerSpec& container : spec.containers) {
      if (!container.pulled_as.empty()) registries.insert(registry_of(container.pulled_as));
    }
  }
  std::vector<std::vector<Failure>> groups;
  for (Start& start : starts) {
    if (start.own_fault.empty()) start.own_fault = find_own_fault(start, context);
    if (!start.own_fault.empty()) continue;
    Failure failure = examine(start, context, proven);
    const auto group =
        std::ranges::find_if(groups, [&](const auto& other) { return are_alike(other.front(), failure); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(std::move(failure));
  }
  std::vector<std::vector<Start>> faults;
  for (std::vector<Failure>& group : groups) {
    // The fault is as old as the failure that clears the workloads, however long others have failed before
    // it.
    std::size_t count = 1;
    const auto is_in_doubt = [&registries](std::span<const Failure> some) {
      return has_common_suspect(some) || may_be_misspelt(some, registries);
    };
    if (!share_suspects(group) || is_in_doubt(group)) continue;
    while (is_in_doubt(std::span(group).first(count))) ++count;
    std::ranges::transform(group, std::back_inserter(faults.emplace_back()), [&](const Failure& failure) {
      Start start = *failure.start;
      start.since = std::max(start.since, group[count - 1].start->since);
      return start;
    });
  }
  return faults;
}

}  // namespace watchdog::starts
