test_sources = files('explain_test.cpp', 'records_test.cpp')
