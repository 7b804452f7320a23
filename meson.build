project(
  'fastreg', 'c',
  meson_version: '>=1.10',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)

# Error-free sums need every rounding that the source asks for, so nothing may be contracted to FMA.
add_project_arguments('-ffp-contract=off', '-fno-math-errno', language: 'c')

install_subdir(
  'fastreg',
  install_dir: py.get_install_dir(),
  exclude_files: ['kernels/meson.build'],
)
subdir('fastreg/kernels')
