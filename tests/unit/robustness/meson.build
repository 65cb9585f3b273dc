test_sources = files(
  'bad_input_test.cpp',
  'bad_runtime_test.cpp',
  'kept_connections_test.cpp',
  'killed_writer_test.cpp',
  'seeds_test.cpp',
  '../service/fake_node.cpp',
  '../../fuzz/fuzz.cpp',
)
foreach target : ['cluster', 'host', 'kubelet', 'policy', 'runtime', 'stored', 'text']
  test_sources += files('../../fuzz/targets/' + target + '.cpp')
endforeach
