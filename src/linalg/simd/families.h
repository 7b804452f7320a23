/* The types that the families' leaves share with Cython. src/linalg/simd.pxd says what they mean. */

typedef enum { GAUSSIAN, BINOMIAL, POISSON, NEGBIN, GAMMA, INVERSE_GAUSSIAN, TWEEDIE } Distribution;

enum { CONCAVE = 1, CANONICAL = 2, SYMMETRIC = 4, LOG_LINK = 8, POWER_LINK = 16 };

typedef struct {
    double deviance, pearson, invalid, outside, shares, wrong, far;
} Tally;

typedef struct {
    const double *eta, *y, *weight;
    Size rows;
    double parameter, floor;
    int expected;
    double *score, *curvature;
} Observations;

typedef struct {
    double *mean, *complement, *slope, *curvature;
} Means;

typedef struct {
    Distribution distribution;
    const char *link_name;
    void (*likelihood)(const Observations *, Tally *, Ahead *);
    void (*means)(const double *eta, Size rows, Means out);
    double (*link)(double mean);
    int traits;
} Formulas;
