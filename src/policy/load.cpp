#include "policy/load.h"

#include "base/text.h"
#include "policy/draft.h"
#include "policy/files.h"

namespace watchdog {

Result<LoadedPolicy> load_policy(const PolicySource& source) {
  const Result<PolicyFiles> found =
      source.file.empty() ? find_policy_files(source.root) : PolicyFiles{.paths = {source.file}};
  if (!found) return found.error();

  if (source.refuse_writable) {
    for (const auto* paths : {&found->folders, &found->paths}) {
      for (const std::string& path : *paths) {
        if (const Result<Done> safe = require_root_only(path); !safe) return safe.error();
      }
    }
  }

  Draft draft;
  for (const std::string& path : found->paths) {
    const Result<std::string> text = read_policy_file(path);
    if (text.failed_with(ErrorKind::denied)) return text.error();
    if (text) {
      draft.apply(*text, path);
    } else {
      draft.refuse(text.error().message);
    }
  }
  for (const std::string& path : found->ignored) {
    draft.warn(cat(printable(path), ": not read; only policy.conf and policy.conf.d/*.conf are"));
  }
  return draft.finish();
}

Result<Policy> parse_policy(std::string_view text, const std::string& file_name) {
  Draft draft;
  draft.apply(text, file_name);
  const Result<LoadedPolicy> loaded = draft.finish();
  if (!loaded) return loaded.error();
  return loaded->policy;
}

}  // namespace watchdog
