test_sources = files('log_test.cpp', 'starts_test.cpp')
