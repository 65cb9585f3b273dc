test_sources = files('client_test.cpp', 'ending_test.cpp', 'pods_test.cpp', 'reporting_test.cpp', 'waits_test.cpp')
