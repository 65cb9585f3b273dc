test_sources = files('probes_test.cpp', 'scenarios_test.cpp')
