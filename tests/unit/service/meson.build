test_sources = files(
  'basics_test.cpp',
  'cgroup_test.cpp',
  'daemon_process_test.cpp',
  'fake_node.cpp',
  'incident_test.cpp',
  'remediation_test.cpp',
  'keeper_test.cpp',
  'list_check_test.cpp',
  'list_digest_test.cpp',
  'pace_test.cpp',
  'property_test.cpp',
  'store_test.cpp',
)
