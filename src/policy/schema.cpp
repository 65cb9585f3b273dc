#include "policy/schema.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "engine/modules.h"
#include "policy/ini.h"
#include "policy/suggest.h"

namespace watchdog {
namespace {

constexpr std::size_t longest_instance = 64;
constexpr std::array<std::string_view, 8> kinds{"Watchdog", "Kubernetes", "Metrics", "Alert",
                                                "Runtime",  "Check",      "Exec",    "Rule"};

std::string_view kind_of(std::string_view section) {
  return section.substr(0, section.find(' '));
}

std::vector<SectionSchema> collect_sections() {
  std::vector<SectionSchema> sections;
  for (const Key& key : all_modules().keys) {
    auto section = std::ranges::find(sections, key.section, &SectionSchema::name);
    if (section == sections.end()) section = sections.insert(section, {key.section, {}});
    section->keys.push_back(key);
  }
  std::ranges::stable_sort(sections, {}, [](const SectionSchema& section) {
    return std::ranges::find(kinds, kind_of(section.name));
  });
  return sections;
}

const SectionSchema* find_schema(std::string_view name) {
  for (const SectionSchema& section : policy_schema()) {
    if (equal_ignoring_case(section.name, name)) return &section;
  }
  return nullptr;
}

Result<Section> with_instance(const SectionSchema& schema, std::string_view instance) {
  const auto fits = [](unsigned char c) {
    return std::isalnum(c) != 0 || contains("._-@:/", cat(static_cast<char>(c)));
  };
  if (instance.empty() || instance.size() > longest_instance || !std::ranges::all_of(instance, fits)) {
    return invalid(cat("[", schema.name, "] needs a name of up to ", longest_instance,
                       " letters, digits, dots and dashes, as in [", schema.name,
                       schema.name == "Exec"    ? " web]"
                       : schema.name == "Alert" ? " pager]"
                                                : " containerd]"));
  }
  return Section{&schema, lower_case(instance)};
}

std::string section_advice(std::string_view header, std::string_view kind, std::string_view instance) {
  std::vector<std::string_view> names;
  std::vector<std::string_view> checks;
  for (const SectionSchema& section : policy_schema()) {
    names.push_back(section.name);
    if (kind_of(section.name) == "Check") checks.push_back(split(section.name).back());
  }
  if (const std::optional<Reason> reason = Reason::named(instance.empty() ? kind : instance)) {
    return cat("did you mean [Rule ", name_of(*reason), "]?");
  }
  if (equal_ignoring_case(kind, "Check") && !closest(instance, checks)) {
    return cat("after Check, write ", alternatives(checks));
  }
  if (const auto match = closest(header, names);
      match && !(equal_ignoring_case(kind, "Rule") && instance.empty())) {
    return cat("did you mean [", *match, SectionSchema{*match, {}}.takes_instance() ? " NAME" : "", "]?");
  }
  if (equal_ignoring_case(kind, "Rule")) {
    return "after Rule, write a reason, as in [Rule RuntimeUnresponsive]; `policy show` lists them";
  }
  return "write [Watchdog], [Kubernetes], [Metrics], [Alert NAME], [Runtime NAME], [Check NAME], "
         "[Exec NAME] or [Rule REASON]";
}

}  // namespace

std::string Section::title() const {
  return cat(schema->name, instance.empty() ? "" : " ", instance);
}

const std::vector<SectionSchema>& policy_schema() {
  static const std::vector<SectionSchema> sections = collect_sections();
  return sections;
}

Result<Section> find_section(std::string_view header) {
  const std::string_view kind = header.substr(0, header.find_first_of(" \t"));
  const std::string_view instance = unquote(trim(header.substr(kind.size())));
  if (const SectionSchema* schema = find_schema(kind); schema != nullptr && schema->takes_instance()) {
    return with_instance(*schema, instance);
  }
  if (const SectionSchema* schema = find_schema(trim(cat(kind, " ", instance)))) return Section{schema, ""};
  return invalid(cat("unknown section [", excerpt(header), "]; ", section_advice(header, kind, instance)));
}

Result<Key> find_key(const Section& section, std::string_view name) {
  std::vector<std::string_view> names;
  for (const Key& key : section.schema->keys) {
    if (equal_ignoring_case(key.name, name)) return key;
    names.push_back(key.name);
  }
  const std::string elsewhere = where_key_belongs(name);
  // This may be the rest of a command that lost its backslash, with a token in it.
  const std::string quoted = section.schema->has_command() ? "" : cat(" \"", excerpt(name), '"');
  return invalid(cat("unknown key", quoted, " in [", section.title(), "]; ",
                     elsewhere.empty() ? suggest(name, names) : elsewhere));
}

std::string where_key_belongs(std::string_view name) {
  std::string_view spelling;
  std::vector<std::string_view> homes;
  for (const SectionSchema& section : policy_schema()) {
    for (const Key& key : section.keys) {
      if (!equal_ignoring_case(key.name, name)) continue;
      spelling = key.name;
      homes.push_back(section.name);
    }
  }
  std::vector<std::string> headers;
  for (const std::string_view home : homes) {
    const std::string_view kind = kind_of(home);
    const bool many =
        std::ranges::count(homes, kind, kind_of) > 3 || SectionSchema{home, {}}.takes_instance();
    std::string header = many ? cat("[", kind, kind == "Rule" ? " REASON]" : " NAME]") : cat("[", home, "]");
    if (std::ranges::count(headers, header) == 0) headers.push_back(std::move(header));
  }
  if (headers.empty()) return "";
  return cat(spelling, " belongs under ", alternatives({headers.begin(), headers.end()}));
}

}  // namespace watchdog
