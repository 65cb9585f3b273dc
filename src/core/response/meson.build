core_sources += files('desk.cpp', 'gate.cpp', 'notifier.cpp', 'outcome.cpp', 'remediation.cpp', 'responder.cpp', 'state_keeper.cpp', 'story.cpp')
