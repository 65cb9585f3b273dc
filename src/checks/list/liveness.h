#pragma once

#include "base/text.h"
#include "checks/list/unit.h"
#include "engine/probe.h"

// How the list check and the kubelet check tell a dead daemon from a slow one.
namespace watchdog {

// A daemon's health call. One call at a time stays open past its timeout: it counts as a miss then, but its
// late answer is still delivered, and shows that the daemon is only slow.
template <class Request>
class HealthCall {
 public:
  using Reply = typename Request::Reply;
  struct Call {
    Time began;
    bool late = false;  // It has been counted as a miss, or a newer call has begun.
  };
  using OnReply = std::function<void(Context&, Result<Reply>&, Call)>;

  HealthCall(std::string target, OnReply on_reply)
      : target_(std::move(target)), on_reply_(std::move(on_reply)) {}

  void start(Context& context, const Request& request, Duration timeout, Duration max_wait) {
    const auto call = std::make_shared<Call>(Call{context.now});
    awaited_ = call;
    timeout_ = timeout;
    if (!open_ && context.confirmation(max_wait) > timeout) {
      open_ = call;
      context.wake_at(context.now + timeout);
    }
    context.ask(request, target_, call == open_ ? max_wait : timeout,
                [this, weak = std::weak_ptr(call)](Context& later, Result<Reply> reply) {
                  const std::shared_ptr<Call> ended = weak.lock();
                  if (!ended) return;
                  if (ended == open_) open_.reset();
                  deliver(later, reply, ended);
                });
  }

  // Called in every step, to count the open call as a miss once its timeout has passed.
  void advance(Context& context) {
    if (!open_ || open_ != awaited_) return;
    if (context.now < open_->began + timeout_) return context.wake_at(open_->began + timeout_);
    Result<Reply> miss = Error{ErrorKind::timeout, cat("no answer in ", timeout_)};
    deliver(context, miss, open_);
  }

  // Drops the replies to all calls so far.
  void cancel() { awaited_ = open_ = nullptr; }
  bool running() const { return awaited_ != nullptr; }
  // When the call began that is being kept open.
  std::optional<Time> open_since() const { return open_ ? std::optional(open_->began) : std::nullopt; }

 private:
  void deliver(Context& context, Result<Reply>& reply, const std::shared_ptr<Call>& call) {
    const Call ended = *call;
    call->late = true;
    if (call == awaited_) awaited_.reset();
    on_reply_(context, reply, ended);
  }

  std::string target_;
  OnReply on_reply_;
  std::shared_ptr<Call> awaited_;  // The newest call, until it ends or times out.
  std::shared_ptr<Call> open_;
  Duration timeout_{};
};

// A daemon's streak of missed health calls, and what else is known about it.
struct Liveness {
  std::optional<UnitState> unit;
  Streak misses;  // Its `since` is when the first of those calls began.
  Error last_miss;
  std::optional<bool> ping_passes;  // Its cheapest call, during this streak.

  void add_miss(Time began, Error error) {
    if (misses.count == 0) ping_passes.reset();
    misses.add(began);
    last_miss = std::move(error);
  }

  // Called with each health call. It pings only during a streak.
  template <class Request>
  void ping(Context& context, Probe<Request>& probe, const Request& request, Duration timeout) {
    if (misses.count == 0 || probe.running()) return;
    probe.start(context, request, timeout, [this, since = misses.since](Context&, const auto& reply) {
      if (misses.since != since) return;
      ping_passes = static_cast<bool>(reply);
      if (!reply && could_not_probe(reply.error())) ping_passes.reset();
    });
  }

  // A daemon that still answers pings gets `max_wait` to answer a health call.
  bool is_dead(const Context& context, const CheckInfo& check, Duration max_wait) const {
    return has_failed(context, check) &&
           (ping_passes == false || misses.has_lasted(context.confirmation(max_wait), context.now));
  }
  bool has_failed(const Context& context, const CheckInfo& check) const {
    return misses.count >= context.settings(check).failure_threshold;
  }
  bool unit_is(UnitPhase phase) const { return unit && phase_of(*unit) == phase; }
};

}  // namespace watchdog
