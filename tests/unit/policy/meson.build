test_sources = files('files_test.cpp', 'parse_test.cpp')
