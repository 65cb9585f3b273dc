test_sources = files('../service/fake_node.cpp', 'defaults_test.cpp', 'files_test.cpp', 'parse_test.cpp')
