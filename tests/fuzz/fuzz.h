#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace watchdog::fuzz {

struct Parser {
  std::string_view name;
  void (*check)(std::string_view input);
};

// The parsers that share one fuzzer. The first line of an input names the one that gets the rest.
using Target = std::vector<Parser>;

// One for each file in targets/.
Target cluster_target();
Target host_target();
Target kubelet_target();
Target policy_target();
Target runtime_target();
Target stored_target();
Target text_target();

// Returns the name of the parser that ran; empty if the input names none.
std::string_view feed(const Target& target, std::string_view input);

// Aborts unless it holds.
void require(bool holds, const char* property);

// For parsers that read files: a folder that lasts as long as the process, and a file in it.
const std::string& scratch_folder();
std::string scratch_file(std::string_view name, std::string_view content);

}  // namespace watchdog::fuzz
