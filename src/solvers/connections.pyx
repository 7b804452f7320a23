"""How rows connect the levels of several factors: singletons, and connected groups."""
from libc.stdint cimport int32_t, int64_t, uint32_t

import numpy as np


cdef inline int32_t root_of(int32_t* parent, int32_t level) noexcept nogil:
    while parent[level] != level:
        parent[level] = parent[parent[level]]
        level = parent[level]
    return level


cdef Py_ssize_t connect(const int32_t[::1] first, int32_t[::1] home, const int32_t[::1] second, int32_t[::1] parent,
                        Py_ssize_t count) except -1 nogil:
    """Join the levels of the second factor that share one of the first, until `count` groups have become one.

    Each level of the first factor gets a `home` in the second. Returns how many groups are left."""
    cdef Py_ssize_t i
    cdef int32_t a, b
    if first.shape[0] != second.shape[0]:
        raise ValueError("the factors do not have the same rows")
    for i in range(first.shape[0]):
        a, b = first[i], second[i]
        if <uint32_t>a >= home.shape[0] or <uint32_t>b >= parent.shape[0]:
            raise ValueError("a code is out of range")
        if home[a] < 0:
            home[a] = b
        if parent[home[a]] != parent[b]:
            a, b = root_of(&parent[0], home[a]), root_of(&parent[0], b)
            parent[max(a, b)] = min(a, b)
            count -= a != b
            if count == 1:
                break
    return count


def count_groups(const int32_t[::1] first not None, Py_ssize_t nfirst, const int32_t[::1] second not None,
                 Py_ssize_t nsecond, Py_ssize_t present):
    """How many connected groups there are, given how many levels of the second factor have rows."""
    cdef int32_t[::1] home = np.full(nfirst, -1, np.int32), parent = np.arange(nsecond, dtype=np.int32)
    with nogil:
        present = connect(first, home, second, parent, present)
    return present


def groups(const int32_t[::1] first not None, Py_ssize_t nfirst, const int32_t[::1] second not None,
           Py_ssize_t nsecond):
    """The connected group of each level of the first factor, and of the second.

    A group is known by its least level of the second factor. A level of the first that has no rows has -1.
    """
    homes, parents = np.full(nfirst, -1, np.int32), np.arange(nsecond, dtype=np.int32)
    cdef int32_t[::1] home = homes, parent = parents
    cdef Py_ssize_t level
    with nogil:
        connect(first, home, second, parent, nsecond + 1)
        for level in range(nsecond):
            parent[level] = parent[parent[level]]
    return np.where(homes < 0, -1, parents[homes]), parents


def singletons(const int32_t[:, ::1] codes not None, counts):
    """Remove each row that is alone in some level, until none is.

    `codes[f]` numbers factor f's levels after those of the earlier factors. `counts` must have each level's
    observations, at least one for each of its rows, and loses those removed. Returns the rows in the order of
    removal, and the level that each had alone.
    """
    cdef int64_t[::1] count = counts
    # A level's rows, combined by exclusive or. When one is left, this is it.
    cdef int64_t[::1] members = np.zeros(len(counts), np.int64)
    cdef Py_ssize_t f, i, level, row, head, removed = 0, waiting = np.count_nonzero(counts == 1)
    levels, rows = np.resize(np.flatnonzero(counts == 1), len(counts)), np.empty(len(counts), np.int64)
    cdef int64_t[::1] queue = levels, out = rows
    with nogil:
        for f in range(codes.shape[0]):
            for i in range(codes.shape[1]):
                members[codes[f, i]] ^= i
        head = 0
        while head < waiting:
            level, head = queue[head], head + 1
            if count[level] != 1:
                continue
            row = members[level]
            queue[removed], out[removed], removed = level, row, removed + 1
            for f in range(codes.shape[0]):
                level = codes[f, row]
                count[level] -= 1
                members[level] ^= row
                if count[level] == 1:
                    queue[waiting], waiting = level, waiting + 1
    return rows[:removed].copy(), levels[:removed].copy()


def substitute(double[:, :] table not None, const int64_t[:, ::1] places not None,
               const double[:, ::1] values not None, const int64_t[::1] owners not None,
               const double[:, :] targets not None):
    """From the last row to the first, set row owners[i] of the table so that Σ values[e, i]·table[places[e, i]]
    equals targets[i]. The owner is among the row's places, with a value of 1."""
    cdef Py_ssize_t e, i, j
    cdef double left
    if not (places.shape[1] == values.shape[1] == owners.shape[0] == targets.shape[0]
            and places.shape[0] == values.shape[0] and table.shape[1] == targets.shape[1]):
        raise ValueError("the rows do not fit the table")
    with nogil:
        for i in range(owners.shape[0] - 1, -1, -1):
            for j in range(table.shape[1]):
                left = targets[i, j]
                for e in range(places.shape[0]):
                    left -= values[e, i] * table[places[e, i], j]
                table[owners[i], j] += left
