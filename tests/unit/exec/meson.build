test_sources = files('checks_test.cpp', 'http_test.cpp', 'parsers_test.cpp')
