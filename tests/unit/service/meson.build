test_sources = files(
  'approval_test.cpp',
  'basics_test.cpp',
  'cgroup_test.cpp',
  'fake_node.cpp',
  'incident_test.cpp',
  'remediation_test.cpp',
  'keeper_test.cpp',
  'prediction_test.cpp',
  'property_test.cpp',
  'store_test.cpp',
)
