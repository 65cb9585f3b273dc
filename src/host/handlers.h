#pragma once

#include <functional>
#include <map>
#include <string>

#include "engine/job.h"
#include "host/deadline.h"

namespace watchdog {

// The code behind each kind of job. Every job runs on a thread of its own, so a handler may block, must guard
// what it shares, and should return by its deadline. What it caches is lost when its worker is replaced.
class Handlers {
 public:
  // `handler` is `Result<Request::Reply>(const Request&, Deadline)`.
  template <class Request, class Handler>
  void add(Handler handler) {
    handlers_[std::string(Request::kind)] = [handler](std::string_view bytes,
                                                      Deadline deadline) -> Result<std::string> {
      const Result<Request> request = wire::decode<Request>(bytes);
      if (!request) return request.error();
      const Result<typename Request::Reply> reply = handler(*request, deadline);
      if (!reply) return reply.error();
      return wire::encode(*reply);
    };
  }

  Result<std::string> run(const Job& job) const;

 private:
  std::map<std::string, std::function<Result<std::string>(std::string_view, Deadline)>> handlers_;
};

// These run in every worker, so they only register: anything costly waits for the first job.
void add_action_handlers(Handlers& handlers);
void add_store_handlers(Handlers& handlers);
void add_bundle_handlers(Handlers& handlers);

}  // namespace watchdog
