sources += files(
  'cgroup.cpp',
  'deadline.cpp',
  'fd.cpp',
  'file.cpp',
  'memory.cpp',
  'proc.cpp', 'process.cpp',
  'unix_socket.cpp',
)
