# Builds src/NAME.pyx as fastreg.kernels.NAME.
kernels = [
  'batch',
  'blas',
  'capi',
  'cholesky',
  'designs',
  'effects',
  'exact_windows',
  'fitting',
  'grouping',
  'irls',
  'leverage',
  'likelihood',
  'links',
  'meat',
  'moments',
  'newton',
  'ols',
  'products',
  'residuals',
  'responses',
  'results',
  'rolling',
  'secant',
  'simd',
  'solution',
  'sweep',
  'team',
  'tiles',
  'work',
]
inline_only = ['dd', 'windows']

fs = import('fs')
libm = meson.get_compiler('c').find_library('m', required: false)
src = '../../src'
cython = [py, '-m', 'cython']
numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()

instruction_sets = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mfma'],
  }
endif
leaves = [static_library('dispatch', src / 'simd/dispatch.c', gnu_symbol_visibility: 'hidden')]
foreach isa, flags : instruction_sets
  leaves += static_library(
    isa, src / 'simd/leaves.c',
    c_args: flags + ['-DISA=' + isa, '-DISA_' + isa],
    gnu_symbol_visibility: 'hidden',
  )
endforeach

# Cython finds a .pxd by its module's dotted name, so the build folder holds them under that path.
foreach name : kernels + inline_only
  if fs.exists(src / name + '.pxd')
    configure_file(input: src / name + '.pxd', output: name + '.pxd', copy: true)
  endif
endforeach

foreach name : kernels
  source = custom_target(
    input: src / name + '.pyx',
    output: name + '.c',
    depfile: name + '.c.dep',
    command: cython + [
      '-3', '-M',
      '-X', 'boundscheck=@0@,wraparound=False,cdivision=True,auto_pickle=False,binding=False'.format(
        get_option('boundscheck') ? 'True' : 'False',
      ),
      '--module-name', 'fastreg.kernels.' + name,
      '-I', meson.project_build_root(), '-I', meson.project_source_root(),
      '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  py.extension_module(
    name, source,
    include_directories: include_directories(src, '../include'),
    c_args: ['-isystem', numpy_include, '-DNPY_NO_DEPRECATED_API=NPY_1_23_API_VERSION'],
    dependencies: libm,
    link_with: name == 'simd' ? leaves : [],
    install: true,
    subdir: 'fastreg/kernels',
  )
endforeach
