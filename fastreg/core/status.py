"""How a fit ended."""

from enum import IntEnum


class Status(IntEnum):
    """The outcome of one fit in a batch or in compiled code. The first two come with estimates."""

    OK = 0
    COLLINEAR = 1
    TOO_FEW_ROWS = 2
    SEPARATED = 3
    NOT_CONVERGED = 4
    NONFINITE = 5
    INVALID = 6  # a negative weight, a binary response outside [0, 1], or a bad argument to the C API
    NO_MEMORY = 7
