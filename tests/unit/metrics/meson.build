test_sources = files('bundle_test.cpp', 'metrics_test.cpp')
