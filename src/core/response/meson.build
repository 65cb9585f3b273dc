core_sources += files('desk.cpp', 'gate.cpp', 'ladder.cpp', 'responder.cpp', 'state_keeper.cpp', 'story.cpp')
