test_sources = files('decisions_test.cpp', 'holders_test.cpp', 'kubelet_test.cpp', 'measurement_test.cpp')
