# fastreg's C API for Cython: `from fastreg cimport capi`, with fastreg.get_include() on the include path.
# fastreg.h says what each name means.

cdef extern from "fastreg.h":
    int import_api "fastreg_import"() except -1

cdef extern from "fastreg.h" nogil:
    enum:
        OK "FASTREG_OK"
        COLLINEAR "FASTREG_COLLINEAR"
        TOO_FEW_ROWS "FASTREG_TOO_FEW_ROWS"
        SEPARATED "FASTREG_SEPARATED"
        NOT_CONVERGED "FASTREG_NOT_CONVERGED"
        NONFINITE "FASTREG_NONFINITE"
        INVALID "FASTREG_INVALID"
        NO_MEMORY "FASTREG_NO_MEMORY"

    enum:
        CLASSICAL "FASTREG_CLASSICAL"
        HC0 "FASTREG_HC0"
        HC1 "FASTREG_HC1"
        HC2 "FASTREG_HC2"
        HC3 "FASTREG_HC3"

    ctypedef struct Data "fastreg_data":
        Py_ssize_t nrows, ncols
        const double* x
        Py_ssize_t row_stride, column_stride
        const double* y
        Py_ssize_t y_stride
        const double* weights
        Py_ssize_t weight_stride

    ctypedef struct Options "fastreg_options":
        Py_ssize_t no_intercept, vcov, expected, firth

    ctypedef struct Result "fastreg_result":
        double* params
        double* bse
        double* cov
        double nobs, rank, rsquared, ssr, llf

    ctypedef struct Model "fastreg_model":
        const char* family
        const char* link
        double parameter
        const double* offset
        Py_ssize_t offset_stride
        const double* counts
        Py_ssize_t count_stride, was_float32, sum_series

    ctypedef struct GLMResult "fastreg_glm_result":
        Result fit
        double deviance, null_deviance, pearson_chi2, scale, theta, theta_se

    size_t workspace_size "fastreg_workspace_size"(Py_ssize_t ncols)
    int ols "fastreg_ols"(const Data*, const Options*, Result*, void* work, size_t work_size)
    int logit "fastreg_logit"(const Data*, const Options*, Result*, void* work, size_t work_size)
    int probit "fastreg_probit"(const Data*, const Options*, Result*, void* work, size_t work_size)
    int glm "fastreg_glm"(const Data*, const Model*, const Options*, GLMResult*, void* work, size_t work_size)

    size_t accumulator_size "fastreg_accumulator_size"(Py_ssize_t ncols)
    int accumulator_init "fastreg_accumulator_init"(double* state, Py_ssize_t ncols, int no_intercept)
    int accumulator_update "fastreg_accumulator_update"(double* state, const Data*, void* work, size_t size)
    int accumulator_merge "fastreg_accumulator_merge"(double* state, const double* other, void* work, size_t size)
    int accumulator_solve "fastreg_accumulator_solve"(const double* state, Result*, void* work, size_t size)
