# The checks, in the order in which they run. Each has a folder of its name.
checks = ['list', 'tasks', 'exec', 'mounts', 'pods', 'network', 'kubelet', 'resources', 'starts']

foreach check : checks
  subdir(check)
endforeach
pure_sources += files('registry.cpp')
