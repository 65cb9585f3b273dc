#pragma once

#include <map>

#include "policy/ini.h"
#include "policy/load.h"
#include "policy/schema.h"

namespace watchdog {

// A policy in the making: files are laid over each other, and then the whole is checked.
class Draft {
 public:
  void apply(std::string_view text, const std::string& file);
  void refuse(std::string mistake);
  void warn(std::string warning);
  Result<LoadedPolicy> finish();

 private:
  Result<Section> open_section(const IniLine& line, const std::string& origin);
  Result<Done> assign(const Section& section, const IniLine& line, const std::string& origin);
  void check_exec(const Section& section, const std::string& origin);
  void check_runtime(const Section& section, const std::string& origin);
  void check_modes();
  void check_conditions();

  LoadedPolicy loaded_;
  std::vector<std::string> mistakes_;
  std::map<std::string, std::pair<Section, std::string>> named_;  // By title, with where each first appears.
};

}  // namespace watchdog
