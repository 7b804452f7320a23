# One fit of a batch: some rows of a large design, fitted as their single fit would be.
from libc.stdint cimport int32_t

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.tiles cimport Columns, Values
from fastreg.kernels.drivers.fitting cimport Method
from fastreg.kernels.drivers.results cimport Results, Rows
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Work
from fastreg.kernels.scores.meat cimport CLASSICAL


cdef enum:
    MOST_WAYS = 4

cdef struct Recipe:
    Method method
    # These replace the method's errors: cluster labels, or Newey–West's lags (−1 for the usual rule).
    Py_ssize_t nways
    Values clusters[MOST_WAYS]
    bint serial
    Py_ssize_t lags
    # For least squares, the labels of a factor to absorb. Their `data` is NULL if there is none.
    Values absorbed
    bint keeps_singletons

# Write one row of the results. `levels` is scratch with a value for each row of the data, used at these rows only,
# and only if a factor is absorbed.
cdef void fit_subset(const Columns*, const Recipe*, int32_t* levels, const Rows* out, Py_ssize_t row,
                     Work*) noexcept nogil
# Or finish and write an estimate of full rank that was found otherwise, unless the recipe `chooses_rows`.
cdef void record_solved(const Columns*, const Recipe*, const Estimate*, double* meat, const Rows* out,
                        Py_ssize_t row, Work*) noexcept nogil


# Whether a fit leaves out its rows of weight 0, and perhaps others.
cdef inline bint chooses_rows(const Recipe* recipe) noexcept nogil:
    return recipe.nways or recipe.serial or recipe.absorbed.data != NULL


cdef inline bint is_robust(const Recipe* recipe) noexcept nogil:
    return recipe.nways or recipe.serial or recipe.method.errors != CLASSICAL


cdef class Settings:
    cdef Design design
    cdef Recipe c

    # For the results of this many fits.
    cdef Results room(self, Py_ssize_t count)
