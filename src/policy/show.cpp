#include "policy/show.h"

#include <algorithm>

#include "base/text.h"
#include "policy/schema.h"
#include "policy/values.h"

namespace watchdog {
namespace {

constexpr std::size_t origin_column = 38;

std::vector<Section> sections_of(const Policy& policy) {
  std::vector<Section> sections;
  for (const SectionSchema& schema : policy_schema()) {
    if (!schema.takes_instance()) {
      sections.push_back({&schema, ""});
      continue;
    }
    for (const std::string& instance : policy.instances(schema.name)) sections.push_back({&schema, instance});
  }
  return sections;
}

std::string origin_of(const Setting& setting) {
  return setting.origin.empty() ? "default" : setting.origin;
}

std::string line_for(const Key& key, const Setting& setting) {
  std::string line = cat(key.name, "=", format_value(key, setting));
  if (key.kind == KeyKind::command) return cat("# ", origin_of(setting), "\n", line, "\n");
  line.resize(std::max(line.size() + 1, origin_column), ' ');
  return cat(line, "# ", origin_of(setting), "\n");
}

}  // namespace

std::string show_policy(const Policy& policy, Shown shown) {
  std::vector<std::string> blocks;
  for (const Section& section : sections_of(policy)) {
    std::string lines;
    for (const Key& key : section.schema->keys) {
      if (shown == Shown::changes && !policy.is_set(key, section.instance)) continue;
      lines += line_for(key, policy.get(key, section.instance));
    }
    if (!lines.empty()) blocks.push_back(cat("[", section.title(), "]\n", lines));
  }
  return join(blocks, "\n");
}

std::string policy_digest(const Policy& policy) {
  std::string values;
  for (const Section& section : sections_of(policy)) {
    values += section.title();
    for (const Key& key : section.schema->keys)
      values += cat('\n', format_value(key, policy.get(key, section.instance)));
  }
  return cat(std::hash<std::string>{}(values));
}

Json show_policy_json(const Policy& policy, Shown shown) {
  Json sections = Json::object();
  for (const Section& section : sections_of(policy)) {
    Json keys = Json::object();
    for (const Key& key : section.schema->keys) {
      if (shown == Shown::changes && !policy.is_set(key, section.instance)) continue;
      const Setting setting = policy.get(key, section.instance);
      keys.set(key.name,
               Json::object().set("value", format_value(key, setting)).set("origin", origin_of(setting)));
    }
    if (!keys.items().empty()) sections.set(section.title(), std::move(keys));
  }
  return sections;
}

}  // namespace watchdog
