#include "simulation.h"

#include <set>
#include <stdexcept>

#include "base/text.h"
#include "engine/engine.h"
#include "policy/load.h"

namespace watchdog {
namespace {

constexpr Duration usual_delay = 2ms;

Policy must_parse(const std::string& text) {
  Result<Policy> policy = parse_policy(text, "test.conf");
  if (!policy) throw std::invalid_argument(policy.error().message);
  return std::move(*policy);
}

bool is_action(const Job& job) {
  return job.kind == StartUnitRequest::kind || parse_step(job.kind) || job.kind.starts_with("remove") ||
         job.kind.starts_with("kill") || job.kind.starts_with("unmount");
}

}  // namespace

Simulation::Simulation(std::vector<AddModule> modules, const std::string& policy, bool once)
    : modules_(std::move(modules)), policy_(must_parse(policy)), once_(once) {
  on<LoadState>([this](const LoadState&) { return LoadReply{Snapshot{disk, now_}}; });
  on<SaveState>([this](const SaveState& request) {
    disk = request.snapshot.state;
    return Done{};
  });
  on<LoadSpareState>([](const LoadSpareState&) { return LoadReply{}; });
  on<SaveAttachment>([](const SaveAttachment& request) { return request.name; });
  restart_watchdog();
}

Simulation::~Simulation() = default;

void Simulation::restart_watchdog() {
  Modules modules;
  for (const AddModule add : modules_) add(modules);
  engine_ = std::make_unique<Engine>(std::move(modules), policy_, EngineOptions{.once = once_});
  // Without the daemon module nothing else would say so.
  node().discovered = std::find(modules_.begin(), modules_.end(), add_list_module) == modules_.end();
  replies_.clear();
  wake_ = now_;
}

void Simulation::set_policy(const std::string& policy) {
  policy_ = must_parse(policy);
  engine_->set_policy(policy_);
}

void Simulation::run_for(Duration duration) {
  const Time end = now_ + duration;
  step();
  for (;;) {
    const Time next = replies_.empty() ? wake_ : std::min(wake_, replies_.begin()->first);
    if (next > end) break;
    now_ = std::max(now_, next);
    step();
  }
  now_ = end;
}

Duration Simulation::run_until_settled() {
  const Time start = now_;
  run_for(10ms);
  while (!engine_->settled() && now_ < start + 1min) run_for(10ms);
  return now_ - start;
}

void Simulation::step() {
  while (!replies_.empty() && replies_.begin()->first <= now_) {
    Reply reply = std::move(replies_.extract(replies_.begin()).mapped());
    engine_->deliver(reply.id, std::move(reply.bytes), now_);
  }
  ++steps_;
  carry_out(engine_->step(now_, wall()));
}

void Simulation::carry_out(Effects effects) {
  // Time always moves, so a check that asks for step after step cannot hang a test.
  wake_ = std::max(effects.wake, now_ + 1ms);
  if (effects.notify && systemd_obeys_trigger) engine_->acknowledge_notify();
  for (auto& [id, job] : effects.jobs) {
    delay_ = usual_delay;
    Result<std::string> bytes = Error{ErrorKind::local, cat("the test has no answer for ", job.kind)};
    if (const auto answer = answers_.find(job.kind); answer != answers_.end()) {
      bytes = answer->second(job.request);
    } else if (is_action(job)) {
      bytes = wire::encode(ActionReply{"simulated"});
    }
    if (delay_ > job.timeout) bytes = Error{ErrorKind::timeout, "no answer in time"};
    replies_.emplace(now_ + std::min(delay_, job.timeout), Reply{id, std::move(bytes)});
    jobs_.push_back({now_, std::move(job)});
  }
}

NodeView& Simulation::node() {
  return engine_->view();
}

const Report& Simulation::report() const {
  return engine_->report();
}

const std::vector<Incident>& Simulation::incidents() const {
  return engine_->state().incidents;
}

std::vector<Reason> Simulation::reasons() const {
  std::vector<Reason> result;
  for (const Finding& finding : report().findings) result.push_back(finding.reason);
  return result;
}

std::size_t Simulation::count(std::string_view kind) const {
  return static_cast<std::size_t>(std::count_if(
      jobs_.begin(), jobs_.end(), [kind](const Started& started) { return started.job.kind == kind; }));
}

std::vector<std::string> Simulation::repairs() const {
  std::vector<std::string> kinds;
  for (const Started& started : jobs_) {
    if (is_action(started.job) && started.job.kind != "dump") kinds.push_back(started.job.kind);
  }
  return kinds;
}

std::vector<std::string> Simulation::records() const {
  std::vector<std::string> result;
  for (const Incident& incident : incidents()) {
    for (const ActionRecord& record : incident.actions) {
      result.push_back(cat(record.action, ":", name_of(record.result)));
    }
  }
  return result;
}

}  // namespace watchdog
