gtest_dep = [dependency('gtest'), dependency('gmock', main: true)]

simulation = static_library('simulation', 'sim/simulation.cpp', dependencies: watchdog_dep)

# Each folder sets `test_sources`, and becomes the program NAME-test.
foreach name : ['service', 'list', 'policy', 'metrics', 'alerts', 'tasks', 'exec', 'explain', 'mounts', 'pods', 'starts', 'kubelet', 'resources', 'robustness']
  test_sources = []
  subdir(name)
  if test_sources.length() > 0
    test(name,
      executable(name + '-test', test_sources, link_with: simulation, dependencies: [watchdog_dep, gtest_dep]),
      protocol: 'gtest',
      workdir: meson.project_source_root(),
      timeout: 600,
    )
  endif
endforeach
