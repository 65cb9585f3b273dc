#pragma once

#include <map>
#include <string>
#include <vector>

#include "checks/tasks/jobs.h"
#include "host/deadline.h"

namespace watchdog::tasks {

enum class TaskAnswer { none, absent, running, other };

struct Conversation {
  std::vector<TaskAnswer> answers;            // In the order of the shim's tasks.
  std::map<std::size_t, std::string> states;  // Each StateResponse, by its index in `answers`.
  std::optional<Error> error;                 // The connection failed, or the reply makes no sense.
};

// Asks every shim for the State of each of its tasks, on a new connection, and waits for all of them at once.
std::vector<Conversation> ask_task_states(const std::vector<Shim>& shims, Deadline deadline);

// Takes the whole frames off the front of `buffer`. False if it is not ttrpc.
bool take_task_answers(std::string& buffer, std::vector<TaskAnswer>& answers,
                       std::map<std::size_t, std::string>* states = nullptr);

}  // namespace watchdog::tasks
