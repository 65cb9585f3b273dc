test_sources = files(
  '../service/fake_node.cpp',
  'daemon_process_test.cpp',
  'drill_test.cpp',
  'last_words_test.cpp',
  'list_check_test.cpp',
  'list_digest_test.cpp',
  'pace_test.cpp',
)
