#include "fuzz.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace watchdog::fuzz {
namespace {

struct TemporaryFolder {
  TemporaryFolder() { require(mkdtemp(path.data()) != nullptr, "a temporary folder can be made"); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path); }

  std::string path = std::filesystem::temp_directory_path() / "fuzz-XXXXXX";
};

}  // namespace

std::string_view feed(const Target& target, std::string_view input) {
  const std::size_t end = input.find('\n');
  const auto parser = std::ranges::find(target, input.substr(0, end), &Parser::name);
  if (end == std::string_view::npos || parser == target.end()) return {};
  parser->check(input.substr(end + 1));
  return parser->name;
}

void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "this does not hold: %s\n", property);
  std::abort();
}

const std::string& scratch_folder() {
  static const TemporaryFolder folder;
  return folder.path;
}

std::string scratch_file(std::string_view name, std::string_view content) {
  const std::filesystem::path path = std::filesystem::path(scratch_folder()) / name;
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path) << content;
  return path;
}

}  // namespace watchdog::fuzz
