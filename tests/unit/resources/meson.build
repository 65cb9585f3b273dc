test_sources = files('culprits_test.cpp', 'decisions_test.cpp', 'kubelet_test.cpp', 'measurement_test.cpp')
