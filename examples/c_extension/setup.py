from setuptools import Extension, setup

import fastreg

setup(
    ext_modules=[
        Extension("c_extension", ["c_extension.c"], [fastreg.get_include()], extra_compile_args=["-std=c99"])
    ],
    py_modules=[],
)
