test_sources = files('alerts_test.cpp', 'command_test.cpp')
