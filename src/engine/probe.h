#pragma once

#include <memory>
#include <optional>

#include "engine/check.h"

namespace watchdog {

// One question that a check asks again and again. It paces the requests, keeps two from overlapping, and
// remembers how the last one ended. A reply that arrives after the Probe has been destroyed is dropped.
//
//   if (disks_.due(context, period)) disks_.start(context, {folders}, timeout);
template <class Request>
class Probe {
 public:
  using Reply = typename Request::Reply;

  // Requests with different targets may block side by side. See Job.
  explicit Probe(std::string target = "") : target_(std::move(target)) {}
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  // The period runs from one start to the next.
  bool due(Context& context, Duration period) const {
    return !running_ && (!started_ || hurried_ || context.is_due(*started_, period));
  }
  // Makes the next request due as soon as none is running.
  void hurry() { hurried_ = true; }

  // `on_reply(Context&, Result<Reply>&)` is called in a later step. What it leaves in the result is kept.
  template <class OnReply>
  void start(Context& context, const Request& request, Duration timeout, OnReply on_reply) {
    started_ = context.now;
    running_ = true;
    hurried_ = false;
    context.ask(request, target_, timeout,
                [this, alive = std::weak_ptr(alive_), on_reply](Context& later, Result<Reply> result) {
                  if (alive.expired()) return;
                  running_ = false;
                  latency_ = later.now - *started_;
                  error_ = result ? std::nullopt : std::optional(result.error());
                  if (result) answered_ = started_;
                  on_reply(later, result);
                  if (result && !alive.expired()) reply_ = std::move(*result);
                });
  }
  void start(Context& context, const Request& request, Duration timeout) {
    start(context, request, timeout, [](Context&, const Result<Reply>&) {});
  }

  bool running() const { return running_; }
  bool finished() const { return started_ && !running_; }
  // The last good reply, which a later error does not erase. Inside `on_reply` it is still the one before.
  const std::optional<Reply>& reply() const { return reply_; }
  // Why the last request failed, if it did.
  const std::optional<Error>& error() const { return error_; }
  std::optional<Duration> latency() const { return latency_; }
  std::optional<Time> started_at() const { return started_; }
  // When the request that got the last good reply was started.
  std::optional<Time> answered_at() const { return answered_; }

 private:
  std::string target_;
  std::shared_ptr<Done> alive_ = std::make_shared<Done>();
  bool running_ = false;
  bool hurried_ = false;
  std::optional<Time> started_;
  std::optional<Time> answered_;
  std::optional<Duration> latency_;
  std::optional<Reply> reply_;
  std::optional<Error> error_;
};

// How many probes in a row have shown the same thing, and when the first of them did.
struct Streak {
  int count = 0;
  Time since;

  void add(Time time) {
    if (count++ == 0) since = time;
  }
  void update(bool holds, Time time) { holds ? add(time) : reset(); }
  void reset() { count = 0; }
  bool has_lasted(Duration duration, Time now) const { return count > 0 && now - since >= duration; }
};

}  // namespace watchdog
