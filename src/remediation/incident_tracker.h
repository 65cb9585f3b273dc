#pragma once

#include <set>

#include "remediation/remediation.h"

namespace watchdog {

// Opens one incident for each cause, advances its remediation, and ends it on proof.
class IncidentTracker {
 public:
  explicit IncidentTracker(RemediationContext& shared) : shared_(shared) {}

  void advance(Context& context, const Report& report);
  void policy_changed();

  // Why each incident's repair is held, by incident id.
  std::map<std::string, std::string> holds() const;
  // See find_held_repair().
  Result<HeldRepair> held_repair(const Context& context, const Incident& incident) const;
  void approve(Context& context, Incident& incident, const HeldRepair& repair, const std::string& user);

 private:
  // What is known of an open incident beyond its saved record.
  struct Tracked {
    Remediation remediation;
    std::string cause_subject;
    std::string finding_subject;  // Of the finding that it was last advanced with; empty if it was not.
    std::optional<Time> finding_gone_at;
  };
  using Findings = std::vector<const Finding*>;

  Tracked& track(const Incident& incident);
  void log_warnings(const Report& report);
  Incident* find_open(std::string_view subject);
  std::string cause_of(const Finding& finding, const Findings& findings);
  std::string own_subject(const Context& context, const Finding& finding, bool cause_has_incident);
  Incident& open(Context& context, const std::string& subject, const Finding& finding);
  void add_victims(Incident& incident, const Findings& victims);
  void conclude(Context& context, Incident& incident, const Report& report, std::size_t victims);
  void end(Context& context, Incident& incident, Outcome outcome, std::string proof);
  void forget_one(WallTime now);

  RemediationContext& shared_;
  std::map<std::string, Tracked> tracked_;     // By incident id.
  std::map<std::string, Diagnosis> warnings_;  // By reason and subject.
  // Incidents from before our start whose finding we have not seen. A streak takes time to build again, so
  // they may have been ended too soon, and are reopened rather than escalated a second time.
  std::set<std::string> inherited_;
  std::optional<Time> started_;
};

}  // namespace watchdog
