/* fastreg's C API, for C99 and C++. docs/embedding.md explains it.
 *
 * Call fastreg_import() once with the GIL held, in each source file that uses the API. After that no call
 * needs the GIL, keeps state, or starts a thread. Every call returns a status. */
#ifndef FASTREG_H
#define FASTREG_H

#include <Python.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The table of functions only ever grows, and this number with it. */
#ifndef FASTREG_API_VERSION
#define FASTREG_API_VERSION 2
#endif

/* The values of fastreg.Status. Only the first two come with estimates. */
enum {
    FASTREG_OK,
    FASTREG_COLLINEAR, /* the columns that were left out have NaN coefficients */
    FASTREG_TOO_FEW_ROWS,
    FASTREG_SEPARATED,
    FASTREG_NOT_CONVERGED, /* which includes separation that is suspected but not proved */
    FASTREG_NONFINITE,
    FASTREG_INVALID, /* a bad argument, a negative weight, or a response outside its family's range */
    FASTREG_NO_MEMORY
};

enum { FASTREG_CLASSICAL, FASTREG_HC0, FASTREG_HC1, FASTREG_HC2, FASTREG_HC3 };

/* Strides count doubles, not bytes, and may be negative. X[i, j] is x[i*row_stride + j*column_stride]. */
typedef struct {
    ptrdiff_t nrows, ncols; /* ncols does not count the intercept */
    const double *x;
    ptrdiff_t row_stride, column_stride;
    const double *y;
    ptrdiff_t y_stride;
    const double *weights; /* or NULL. Each row is one observation, whatever its weight. */
    ptrdiff_t weight_stride;
} fastreg_data;

/* All zeros, or a NULL pointer, gives the defaults. */
typedef struct {
    ptrdiff_t no_intercept;
    ptrdiff_t vcov;     /* FASTREG_CLASSICAL, or FASTREG_HC0 to FASTREG_HC3 */
    ptrdiff_t expected; /* use the expected information, not the observed */
    ptrdiff_t firth;    /* binomial only */
} fastreg_options;

/* With k coefficients, the intercept first. The caller sets the three pointers; any may be NULL. What
 * cannot be estimated is set to NaN, unless an argument is bad: then nothing is written. */
typedef struct {
    double *params, *bse; /* k values each */
    double *cov;          /* k * k values */
    double nobs, rank;
    double rsquared; /* McFadden's, except for least squares */
    double ssr;      /* least squares only */
    double llf;      /* not for least squares; for Tweedie's family, only with sum_series */
} fastreg_result;

/* For fastreg_glm, from version 2 on. All zeros, or a NULL pointer, gives least squares. */
typedef struct {
    const char *family;   /* as fastreg.glm names it, such as "poisson"; or NULL for least squares */
    const char *link;     /* likewise, or NULL for the family's default */
    double parameter;     /* Tweedie's power or the negative binomial's theta. 0 gives 1.5, or estimates theta. */
    const double *offset; /* or NULL; not for least squares */
    ptrdiff_t offset_stride;
    const double *counts; /* or NULL. Whole numbers: a row stands for that many observations. */
    ptrdiff_t count_stride;
    ptrdiff_t was_float32; /* X was widened from float32, and is known only to that precision */
    ptrdiff_t sum_series;  /* give Tweedie's llf, which takes longer than the fit */
} fastreg_model;

typedef struct {
    fastreg_result fit;
    double deviance, null_deviance, pearson_chi2;
    double scale;           /* Pearson's estimate of the dispersion, or 1 if the family has none */
    double theta, theta_se; /* the negative binomial's; infinite and NaN if there is no overdispersion */
} fastreg_glm_result;

typedef int (*fastreg_fit)(const fastreg_data *, const fastreg_options *, fastreg_result *, void *work,
                           size_t work_size);

typedef struct {
    ptrdiff_t version;
    size_t (*workspace_size)(ptrdiff_t ncols);
    fastreg_fit ols, logit, probit;
    size_t (*accumulator_size)(ptrdiff_t ncols);
    int (*accumulator_init)(double *state, ptrdiff_t ncols, int no_intercept);
    int (*accumulator_update)(double *state, const fastreg_data *, void *work, size_t work_size);
    int (*accumulator_merge)(double *state, const double *other, void *work, size_t work_size);
    int (*accumulator_solve)(const double *state, fastreg_result *, void *work, size_t work_size);
    /* Version 2 */
    int (*glm)(const fastreg_data *, const fastreg_model *, const fastreg_options *, fastreg_glm_result *,
               void *work, size_t work_size);
} fastreg_api;

static const fastreg_api *fastreg_table;

/* Returns 0, or -1 with a Python exception set. */
static inline int fastreg_import(void) {
    PyObject *module = PyImport_ImportModule("fastreg.kernels.capi");
    PyObject *capsule = module ? PyObject_GetAttrString(module, "table") : NULL;
    const fastreg_api *table = capsule ? (const fastreg_api *)PyCapsule_GetPointer(capsule, "fastreg_api") : NULL;
    Py_XDECREF(capsule);
    Py_XDECREF(module);
    if (!table) return -1;
    if (table->version < FASTREG_API_VERSION) {
        PyErr_Format(PyExc_ImportError,
                     "this extension was built for version %d of fastreg's C API, but the installed fastreg "
                     "has version %d; upgrade fastreg",
                     FASTREG_API_VERSION, (int)table->version);
        return -1;
    }
    fastreg_table = table;
    return 0;
}

/* The bytes of workspace that any call needs for this many columns, whatever the rows; 0 past the limit.
 * Calls that run at the same time each need their own. */
static inline size_t fastreg_workspace_size(ptrdiff_t ncols) { return fastreg_table->workspace_size(ncols); }

static inline int fastreg_ols(const fastreg_data *data, const fastreg_options *options, fastreg_result *result,
                              void *work, size_t work_size) {
    return fastreg_table->ols(data, options, result, work, work_size);
}

static inline int fastreg_logit(const fastreg_data *data, const fastreg_options *options, fastreg_result *result,
                                void *work, size_t work_size) {
    return fastreg_table->logit(data, options, result, work, work_size);
}

static inline int fastreg_probit(const fastreg_data *data, const fastreg_options *options,
                                 fastreg_result *result, void *work, size_t work_size) {
    return fastreg_table->probit(data, options, result, work, work_size);
}

/* Any family. No row is dropped: zero counts that some columns separate give FASTREG_SEPARATED. */
static inline int fastreg_glm(const fastreg_data *data, const fastreg_model *model, const fastreg_options *options,
                              fastreg_glm_result *result, void *work, size_t work_size) {
    return fastreg_table->glm(data, model, options, result, work, work_size);
}

/* An accumulator is an array of this many doubles, with no pointers in it, so it can be copied. */
static inline size_t fastreg_accumulator_size(ptrdiff_t ncols) { return fastreg_table->accumulator_size(ncols); }

static inline int fastreg_accumulator_init(double *state, ptrdiff_t ncols, int no_intercept) {
    return fastreg_table->accumulator_init(state, ncols, no_intercept);
}

/* Unless it returns FASTREG_OK, the state is left as it was. So too for merge. */
static inline int fastreg_accumulator_update(double *state, const fastreg_data *data, void *work,
                                             size_t work_size) {
    return fastreg_table->accumulator_update(state, data, work, work_size);
}

static inline int fastreg_accumulator_merge(double *state, const double *other, void *work, size_t work_size) {
    return fastreg_table->accumulator_merge(state, other, work, work_size);
}

/* Least squares on the rows so far, with classical errors. */
static inline int fastreg_accumulator_solve(const double *state, fastreg_result *result, void *work,
                                            size_t work_size) {
    return fastreg_table->accumulator_solve(state, result, work, work_size);
}

#ifdef __cplusplus
}
#endif
#endif
