test_sources = files('docker_test.cpp', 'log_test.cpp', 'starts_test.cpp')
