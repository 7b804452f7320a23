"""Chooses the table of vector leaves."""
import os


cdef extern from "simd/leaves.h":
    const Leaves* fastreg_leaves(int i)


def available():
    """The instruction sets that this processor can run, fastest first."""
    names = []
    while fastreg_leaves(len(names)) != NULL:
        names.append(fastreg_leaves(len(names)).name.decode())
    return names


def current():
    return leaves.name.decode()


def select(name):
    """Switch instruction sets. No fit may be running."""
    global leaves
    names = available()
    if name not in names:
        raise ValueError(f"FASTREG_ISA is {name!r}, but this processor runs only {', '.join(names)}")
    leaves = fastreg_leaves(names.index(name))


select(os.environ.get("FASTREG_ISA", "").lower() or available()[0])
