from pybind11.setup_helpers import Pybind11Extension
from setuptools import setup

import fastreg

extension = Pybind11Extension("cpp_pybind11", ["cpp_pybind11.cpp"], include_dirs=[fastreg.get_include()])
setup(ext_modules=[extension], py_modules=[])
