#include "policy/load.h"

#include "base/text.h"
#include "host/file.h"
#include "policy/draft.h"
#include "policy/files.h"

namespace watchdog {
namespace {

// With these, any policy loads well within the deadline of a reload.
constexpr std::size_t max_files = 256;
constexpr std::size_t max_total_size = mebibyte / 4;

}  // namespace

Result<LoadedPolicy> load_policy(const PolicySource& source) {
  const Result<PolicyFiles> found =
      source.file.empty() ? find_policy_files(source.root) : PolicyFiles{.paths = {source.file}};
  if (!found) return found.error();
  if (found->paths.size() > max_files) {
    return invalid(cat(printable(found->paths[max_files]), ": a policy may have at most ", max_files,
                       " files, and this one has ", found->paths.size(), "; merge or remove some"));
  }

  if (source.refuse_writable) {
    for (const auto* paths : {&found->folders, &found->paths}) {
      for (const std::string& path : *paths) {
        if (const Result<Done> safe = require_root_only(path); !safe) return safe.error();
      }
    }
  }

  Draft draft;
  std::size_t total_size = 0;
  for (const std::string& path : found->paths) {
    const Result<std::string> text = read_policy_file(path);
    if (text.failed_with(ErrorKind::denied)) return text.error();
    total_size += text ? text->size() : 0;
    if (total_size > max_total_size) {
      return invalid(cat(printable(path), ": with this file, the policy's ", found->paths.size(),
                         " files are larger than 256 KiB in all; remove what is not policy"));
    }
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
