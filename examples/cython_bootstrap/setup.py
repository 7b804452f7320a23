from Cython.Build import cythonize
from setuptools import Extension, setup

import fastreg

extension = Extension("cython_bootstrap", ["cython_bootstrap.pyx"], include_dirs=[fastreg.get_include()])
setup(ext_modules=cythonize([extension]), py_modules=[])
