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
  codec("actions", incident.actions);
  codec("attempt", incident.attempt);
  codec.optional("victims", incident.victims);
  codec.optional("victim_count", incident.victim_count);
}

template <class Codec>
void describe(Codec& codec, Snapshot& snapshot) {
  codec("saved_at", snapshot.taken);
  codec("paused_until", snapshot.state.paused_until);
  codec("lost_at", snapshot.state.lost_at);
  codec("spent", snapshot.state.spent);
  codec("incident_count", snapshot.state.incident_count);
  codec("incidents", snapshot.state.incidents);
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
    if constexpr (std::is_enum_v<T>) {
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

constexpr Reason last_of(Reason /*type*/) {
  return Reason::InotifyLow;
}
constexpr Goal last_of(Goal /*type*/) {
  return Goal::container_runs;
}
constexpr Severity last_of(Severity /*type*/) {
  return Severity::critical;
}
constexpr Outcome last_of(Outcome /*type*/) {
  return Outcome::escalated;
}
constexpr ActionResult last_of(ActionResult /*type*/) {
  return ActionResult::observed;
}

struct Reader {
  template <class T>
  void operator()(std::string_view key, T& value) {
    if (!from_json(object[key], value) && bad_key.empty()) bad_key = key;
  }
  template <class T>
  void optional(std::string_view key, T& value) {
    if (!object[key].is_null()) (*this)(key, value);
  }

  template <class T>
  bool from_json(const Json& json, T& value) {
    if constexpr (std::is_enum_v<T>) {
      for (int number = 0; number <= static_cast<int>(last_of(T{})); ++number) {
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
    } else if constexpr (wire::Optional<T>) {
      return json.is_null() || from_json(json, value.emplace());
    } else if constexpr (wire::Map<T>) {
      Reader entries{json, shift, bad_key};
      for (const std::string& key : json.keys()) entries(key, value[key]);
      return json.type() == Json::Type::object;
    } else if constexpr (wire::Collection<T>) {
      for (const Json& item : json.items()) {
        if (!from_json(item, value.emplace_back())) return false;
      }
      return json.type() == Json::Type::array;
    } else {
      Reader members{json, shift, bad_key};
      describe(members, value);
      return json.type() == Json::Type::object;
    }
  }

  const Json& object;
  Duration shift;
  std::string& bad_key;
};

}  // namespace

std::string encode_state(const Snapshot& snapshot, std::string_view boot_id) {
  Writer writer;
  writer.object.set("format", state_format).set("boot_id", boot_id);
  Snapshot copy = snapshot;
  describe(writer, copy);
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
  std::string bad_key;
  Reader reader{*json, same_boot ? Duration{} : saved_at, bad_key};
  Snapshot snapshot;
  describe(reader, snapshot);
  if (!bad_key.empty())
    return Error{ErrorKind::invalid, cat("\"", bad_key, "\" is missing or has the wrong type")};
  for (auto& [name, times] : snapshot.state.spent) std::sort(times.begin(), times.end());
  return snapshot;
}

}  // namespace watchdog
