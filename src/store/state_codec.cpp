#include "store/state_codec.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"

namespace watchdog {
namespace {

// Each stored struct is described once, by a function that serves both to write and to read it.
template <class Codec>
void describe(Codec& codec, ActionRecord& record) {
  codec("action", record.action);
  codec("result", record.result);
  codec("time", record.time);
  codec("detail", record.detail);
  codec("attachment", record.attachment);
  codec("escalation", record.escalation);
  codec.optional("predicted", record.predicted);
  codec.optional("allowed_by", record.allowed_by);
}

template <class Codec>
void describe(Codec& codec, Approval& approval) {
  codec("action", approval.action);
  codec("scope", approval.scope);
  codec("user", approval.user);
  codec("time", approval.time);
  codec("given_at", approval.given_at);
  codec("used", approval.used);
}

template <class Codec>
void describe(Codec& codec, Diagnosis& diagnosis) {
  codec("reason", diagnosis.reason);
  codec("severity", diagnosis.severity);
  codec("runtime", diagnosis.runtime);
  codec("unit", diagnosis.unit);
  codec("pod", diagnosis.pod);
  codec("pod_uid", diagnosis.pod_uid);
  codec("container", diagnosis.container);
  codec("path", diagnosis.path);
  codec("pid", diagnosis.pid);
  codec("message", diagnosis.message);
  codec("cause", diagnosis.cause);
  codec("remedy", diagnosis.remedy);
  codec("evidence", diagnosis.evidence);
  codec.optional("goal", diagnosis.goal);
}

template <class Codec>
void describe(Codec& codec, AlertRecord& record) {
  codec("alert", record.alert);
  codec("event", record.event);
  codec("result", record.result);
  codec("time", record.time);
  codec("failures", record.failures);
}

template <class Codec>
void describe(Codec& codec, Victim& victim) {
  codec("reason", victim.reason);
  codec("subject", victim.subject);
  codec("pod", victim.pod);
  codec("pod_uid", victim.pod_uid);
  codec("message", victim.message);
}

template <class Codec>
void describe(Codec& codec, Incident& incident) {
  codec("id", incident.id);
  codec("subject", incident.subject);
  codec("diagnosis", incident.diagnosis);
  codec("outcome", incident.outcome);
  codec("first_failure", incident.first_failure);
  codec("opened", incident.opened);
  codec("opened_at", incident.opened_at);
  codec("escalated", incident.escalated);
  codec("escalation_cause", incident.escalation_cause);
  codec("ended", incident.ended);
  codec("proof", incident.proof);
  codec.optional("alerts", incident.alerts);
  codec.optional("node", incident.node);
  codec("actions", incident.actions);
  codec("attempt", incident.attempt);
  codec.optional("victims", incident.victims);
  codec.optional("victim_count", incident.victim_count);
  codec.optional("notification", incident.notification);
  codec.optional("approval", incident.approval);
  codec.optional("drill", incident.drill);
}

template <class Codec>
void describe(Codec& codec, Snapshot& snapshot) {
  codec("saved_at", snapshot.taken);
  codec("paused_until", snapshot.state.paused_until);
  codec("lost_at", snapshot.state.lost_at);
  codec("spent", snapshot.state.spent);
  codec("incident_count", snapshot.state.incident_count);
  codec("incidents", snapshot.state.incidents);
  codec.optional("spent_observing", snapshot.state.spent_observing);
  codec.optional("pause_user", snapshot.state.pause_user);
  codec.optional("pause_reason", snapshot.state.pause_reason);
  codec.optional("damaged_at", snapshot.state.damaged_at);
  codec.optional("damage", snapshot.state.damage);
  codec.optional("counters", snapshot.state.counters);
}

template <class T>
concept Moment = std::same_as<T, Time> || std::same_as<T, WallTime>;

struct Writer {
  template <class T>
  void operator()(std::string_view key, T& value) {
    object.set(key, to_json(value));
  }
  // A field that earlier releases did not write. It is left out while it has its default.
  template <class T>
  void optional(std::string_view key, T& value) {
    T blank{};
    if (to_json(value).dump() != to_json(blank).dump()) (*this)(key, value);
  }

  template <class T>
  static Json to_json(T& value) {
    if constexpr (std::is_enum_v<T> || std::same_as<T, Reason>) {
      return name_of(value);
    } else if constexpr (Moment<T>) {
      return value.time_since_epoch().count();
    } else if constexpr (std::is_integral_v<T> || std::same_as<T, std::string>) {
      return value;
    } else if constexpr (wire::Optional<T>) {
      return value ? to_json(*value) : Json{};
    } else if constexpr (wire::Map<T>) {
      Writer entries;
      for (auto& [key, item] : value) entries(key, item);
      return entries.object;
    } else if constexpr (wire::Collection<T>) {
      Json items = Json::array();
      for (auto& item : value) items.push(to_json(item));
      return items;
    } else {
      Writer members;
      describe(members, value);
      return members.object;
    }
  }

  Json object = Json::object();
};

template <class Enum>
constexpr std::size_t count_values() {
  if constexpr (std::same_as<Enum, AlertEvent>) return alert_event_names.size();
  if constexpr (std::same_as<Enum, AlertResult>) return alert_result_names.size();
  if constexpr (std::same_as<Enum, Goal>) return goal_names.size();
  if constexpr (std::same_as<Enum, Outcome>) return outcome_names.size();
  if constexpr (std::same_as<Enum, ActionResult>) return result_names.size();
  if constexpr (std::same_as<Enum, Severity>) return static_cast<std::size_t>(Severity::critical) + 1;
}

// A record that cannot be read is left out of its list, and costs nothing else.
struct Reader {
  template <class T>
  void operator()(std::string_view key, T& value) {
    if (!from_json(object[key], value) && bad_key.empty()) bad_key = key;
  }
  template <class T>
  void optional(std::string_view key, T& value) {
    if (!from_json(object[key], value)) value = {};
  }

  template <class T>
  bool from_json(const Json& json, T& value) const {
    if constexpr (std::same_as<T, Reason>) {
      value = Reason::named(json.text()).value_or(value);
      return name_of(value) == json.text();
    } else if constexpr (std::is_enum_v<T>) {
      for (std::size_t number = 0; number < count_values<T>(); ++number) {
        value = static_cast<T>(number);
        if (name_of(value) == json.text()) return true;
      }
      return false;
    } else if constexpr (Moment<T>) {
      value = T(std::clamp(Duration(json.integer()), -3 * forever, 3 * forever) -
                (std::same_as<T, Time> ? shift : Duration{}));
      return json.type() == Json::Type::integer;
    } else if constexpr (std::same_as<T, bool>) {
      value = json.boolean();
      return json.type() == Json::Type::boolean;
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(json.integer());
      return json.type() == Json::Type::integer;
    } else if constexpr (std::same_as<T, std::string>) {
      value = json.text();
      return json.type() == Json::Type::string;
    } else if constexpr (std::same_as<T, std::optional<ActionRecord>>) {
      if (!from_json(json, value.emplace())) value.reset();
      return true;
    } else if constexpr (wire::Optional<T>) {
      return json.is_null() || from_json(json, value.emplace());
    } else if constexpr (wire::Map<T>) {
      for (std::size_t index = 0; index < json.keys().size(); ++index) {
        const std::string& key = json.keys()[index];
        if (!from_json(json.items()[index], value[key])) value.erase(key);
      }
      return json.type() == Json::Type::object;
    } else if constexpr (wire::Collection<T>) {
      for (const Json& item : json.items()) {
        if (!from_json(item, value.emplace_back())) value.pop_back();
      }
      return json.type() == Json::Type::array;
    } else {
      Reader members{json, shift};
      describe(members, value);
      return members.bad_key.empty();
    }
  }

  const Json& object;
  Duration shift{};
  std::string bad_key{};
};

// Whether writing `ours` in place of `theirs` would lose a field or a record.
bool has_more(const Json& theirs, const Json& ours) {
  if (ours.is_null())
    return !theirs.items().empty() || !theirs.text().empty() || theirs.real() != 0 || theirs.boolean();
  for (std::size_t index = 0; index < theirs.items().size(); ++index) {
    const bool is_member = theirs.type() == Json::Type::object;
    if (!is_member && index >= ours.items().size()) return true;
    if (has_more(theirs.items()[index], is_member ? ours[theirs.keys()[index]] : ours.items()[index]))
      return true;
  }
  return false;
}

// The fields and incidents that a newer release wrote, to be there again after the next upgrade.
std::string find_unknown(const Json& file, Snapshot& snapshot, Duration shift) {
  constexpr std::size_t max_incidents = 400;
  const Json known = Writer::to_json(snapshot);
  Json unknown;
  for (const std::string& key : file.keys()) {
    if (key != "format" && key != "boot_id" && known[key].is_null() && has_more(file[key], {}))
      unknown.set(key, file[key]);
  }
  Json incidents = Json::array();
  for (Json incident : file["incidents"].items()) {
    const auto& own = known["incidents"].items();
    const auto same = std::ranges::find_if(
        own, [&](const Json& other) { return other["id"].text() == incident["id"].text(); });
    if (incident["id"].text().empty() || (same != own.end() && !has_more(incident, *same))) continue;
    Time opened_at;
    Reader{file, shift}.from_json(incident["opened_at"], opened_at);
    incident.set("opened_at", Writer::to_json(opened_at));
    if (incidents.items().size() < max_incidents) incidents.push(std::move(incident));
  }
  if (!incidents.items().empty()) unknown.set("incidents", std::move(incidents));
  return unknown.is_null() ? "" : unknown.dump();
}

void add_unknown_fields(Json& ours, const Json& theirs, const Json& known) {
  for (const std::string& key : theirs.keys()) {
    if (std::ranges::find(known.keys(), key) == known.keys().end()) ours.set(key, theirs[key]);
  }
}

void restore_unknown(Json& file, const Json& unknown) {
  std::vector<Json> incidents = file["incidents"].items();
  for (const Json& theirs : unknown["incidents"].items()) {
    const std::string& id = theirs["id"].text();
    const auto place = std::ranges::find_if(
        incidents, [&id](const Json& ours) { return parse_integer(ours["id"].text()) >= parse_integer(id); });
    Incident as_read;
    if (!Reader{theirs}.from_json(theirs, as_read)) {
      incidents.insert(place, theirs);
    } else if (place != incidents.end() && Writer::to_json(as_read).dump() == place->dump()) {
      *place = theirs;
    } else if (place != incidents.end() && (*place)["id"].text() == id) {
      // We have changed it since, so only its own new fields can stay.
      add_unknown_fields(*place, theirs, Writer::to_json(as_read));
    }
  }
  file.set("incidents", Json::array_of(incidents));
  add_unknown_fields(file, unknown, file);
}

}  // namespace

std::string encode_state(const Snapshot& snapshot, std::string_view boot_id) {
  Writer writer;
  writer.object.set("format", state_format).set("boot_id", boot_id);
  Snapshot copy = snapshot;
  describe(writer, copy);
  if (const Result<Json> unknown = Json::parse(copy.state.unknown)) restore_unknown(writer.object, *unknown);
  return writer.object.dump() + "\n";
}

Result<Snapshot> decode_state(std::string_view text, std::string_view boot_id) {
  const Result<Json> json = Json::parse(text);
  if (!json) return json.error();
  if (const std::int64_t format = (*json)["format"].integer(); format != state_format) {
    return Error{ErrorKind::invalid,
                 cat("it has format ", format, ", and this release reads format ", state_format)};
  }
  const bool same_boot = (*json)["boot_id"].text() == boot_id;
  const Duration saved_at = std::clamp(Duration((*json)["saved_at"].integer()), Duration{}, forever);
  Reader reader{*json, same_boot ? Duration{} : saved_at};
  Snapshot snapshot;
  describe(reader, snapshot);
  if (!reader.bad_key.empty())
    return Error{ErrorKind::invalid, cat("\"", reader.bad_key, "\" is missing or has the wrong type")};
  State& state = snapshot.state;
  state.unknown = find_unknown(*json, snapshot, reader.shift);
  // A budget that cannot be read must not count as full.
  if (has_more((*json)["spent"], Writer::to_json(state.spent))) state.lost_at = snapshot.taken;
  // A release that did not know this field has kept it across reboots without shifting its times.
  for (auto& [name, times] : state.spent_observing)
    std::erase_if(times, [&snapshot](Time time) { return time > snapshot.taken; });
  for (BudgetUses* uses : {&state.spent, &state.spent_observing}) {
    for (auto& [name, times] : *uses) std::sort(times.begin(), times.end());
  }
  return snapshot;
}

}  // namespace watchdog
