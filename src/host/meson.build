sources += files(
  'cgroup.cpp',
  'deadline.cpp',
  'fd.cpp',
  'file.cpp',
  'memory.cpp',
  'process.cpp',
  'unix_socket.cpp',
)
