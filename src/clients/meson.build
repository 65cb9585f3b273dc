protos += files('cri.proto')

subdir('http')
subdir('kubernetes')
