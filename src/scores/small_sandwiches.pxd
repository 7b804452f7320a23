# Clustered and HAC errors for one fit of a batch, whose scores are few enough to hold at once. The conventions are
# those of fastreg/inference/clusters.py and serial.py. Each sets a whitened m × m meat and the estimate's `bse`.
from libc.stdint cimport int64_t

from fastreg.kernels.data.subsets cimport Codes
from fastreg.kernels.data.tiles cimport Columns
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Status, Work


# Clustered in each of `nways` ways, by inclusion and exclusion, and multiplied by `factor`.
cdef Status clustered_errors(const Columns*, Estimate*, const Codes* ways, Py_ssize_t nways, double factor,
                             double* meat, Work*) noexcept nogil
# Newey and West's, for rows in time order that are one observation each.
cdef Status serial_errors(const Columns*, Estimate*, Py_ssize_t lags, double* meat, Work*) noexcept nogil

# Quick tests that between them clear nearly every fit of the faults that inference/confinement.py looks for.
# Whether the scores vanish along some direction, or the meat is not positive there.
cdef bint is_singular(const Estimate*, const double* meat, Work*) noexcept nogil
# Whether the estimate's columns have full rank both in the even clusters and in the odd ones, so that no
# combination of them is confined to one cluster. If `clusters` is NULL, each row is a cluster.
cdef bint has_full_rank_twice(const Columns*, const Estimate*, const int64_t* clusters, Work*) noexcept nogil
# Whether one cluster holds most of the squares of some combination of a least-squares estimate's columns. With
# absorbed effects added, that combination may be confined to it: see inference/hidden_confinement.py.
cdef bint has_dominant_cluster(const Columns*, const Estimate*, Codes, Work*) noexcept nogil
