sources += files(
  'abandon.cpp',
  'attribution.cpp',
  'cgroup.cpp',
  'deadline.cpp',
  'fd.cpp',
  'file.cpp',
  'locks.cpp',
  'memory.cpp',
  'open_files.cpp',
  'proc.cpp', 'process.cpp',
  'subprocess.cpp',
  'unix_socket.cpp',
)
