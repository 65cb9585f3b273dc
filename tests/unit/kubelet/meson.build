test_sources = files('files_test.cpp', 'kubelet_test.cpp', 'lease_test.cpp', 'network_test.cpp', 'unit_test.cpp')
