# The small-sample factors and default lags of robust covariances, for single fits and for batches alike.

# n/(n − K), for HC1 and for one series' HAC. NaN if no degrees of freedom are left.
cpdef double residual_factor(double nobs, double df_resid) noexcept nogil
# G/(G − 1)·(n − 1)/(n − K), for G clusters or periods. Likelihoods take K = 1.
cpdef double cluster_factor(double clusters, double nobs, double parameters) noexcept nogil
# Newey and West's rule for one series: 4·(T/100)^(2/9), rounded down.
cpdef Py_ssize_t usual_lags(double periods) noexcept nogil
