test_sources = files('scenarios_test.cpp', 'tables_test.cpp')
