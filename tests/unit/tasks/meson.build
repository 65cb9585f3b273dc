test_sources = files('ghost_test.cpp', 'growth_test.cpp', 'locks_test.cpp', 'probes_test.cpp', 'scenarios_test.cpp', 'stuck_containers_test.cpp')
