#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace watchdog {

// One line of a policy file, with its continuations joined and its comment gone.
struct IniLine {
  enum class Kind { section, assignment, mistake };

  Kind kind = Kind::mistake;
  int number = 0;
  std::string name;   // What is between the brackets, or the key.
  std::string value;  // For a mistake, its cause.
};

// Syntax only. Text that is in another format altogether gives a single mistake.
std::vector<IniLine> read_ini(std::string_view text);

// Takes off one pair of quotes that encloses all of the text.
std::string_view unquote(std::string_view text);

}  // namespace watchdog
