/* Small triangular matrices, where LAPACK's call costs more than the work. Rows are padded to whole vectors. */

#define WIDEST 64

/* Gaussian elimination on [A | I] in one square. Left of the pivot, a row holds its part of the inverse. */
INLINE int invert_factor_of(double *a, Size m, Size vectors) {
    vec row[WIDEST][WIDEST / W], lanes = __builtin_convertvector((mask){LANES(LANE, 0)}, vec);
    double pivots[WIDEST];
    for (Size i = 0; i < m; i++)
        for (Size v = 0; v < vectors; v++) row[i][v] = load_first(a + i * m + v * W, smaller(W, m - v * W));
    for (Size k = 0; k < m; k++) {
        const Size own = k / W;
        const mask here = lanes == (double)(k % W);
        pivots[k] = row[k][own][k % W];
        if (!(pivots[k] > 0)) return 0;
        const double inverse = 1 / pivots[k];
        row[k][own] = pick(here, splat(1), row[k][own]);
        for (Size i = k + 1; i < m; i++) {
            const vec factor = splat(-row[i][own][k % W] * inverse);
            row[i][own] = pick(here, splat(0), row[i][own]);
            for (Size v = 0; v < vectors; v++) row[i][v] = madd(factor, row[k][v], row[i][v]);
        }
    }
    for (Size i = 0; i < m; i++) {
        const vec scale = splat(1 / sqrt(pivots[i]));
        for (Size v = 0; v < vectors; v++) {
            vec values = pick(lanes <= (double)(i - v * W), row[i][v] * scale, splat(0));
            store_first(a + i * m + v * W, values, smaller(W, m - v * W));
        }
    }
    return 1;
}

static int invert_factor(double *a, Size m) {
    return m <= W ? invert_factor_of(a, m, 1) : invert_factor_of(a, m, (m + W - 1) / W);
}

static void root_square(const double *w, Size m, double *out) {
    for (Size i = 0; i < m; i++)
        for (Size j = 0; j < m; j += W) {
            const Size n = smaller(W, m - j);
            vec sum = {0};
            for (Size t = i > j ? i : j; t < m; t++) sum = madd(splat(w[t * m + i]), load_first(w + t * m + j, n), sum);
            store_first(out + i * m + j, sum, n);
        }
}
