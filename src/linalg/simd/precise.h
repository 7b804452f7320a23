/* Double-double arithmetic on arrays. Compiled without contraction, which would break two_sum. */

typedef struct {
    vec hi, lo;
} pair;

INLINE pair two_sum(vec a, vec b) {
    vec sum = a + b, part = sum - a;
    return (pair){sum, (a - (sum - part)) + (b - part)};
}

INLINE pair pair_add(pair a, pair b) {
    pair sum = two_sum(a.hi, b.hi);
    return two_sum(sum.hi, sum.lo + (a.lo + b.lo));
}

INLINE pair pair_times(pair a, pair b) {
    vec product = a.hi * b.hi;
    return (pair){product, fused(a.hi, b.hi, -product) + madd(a.hi, b.lo, a.lo * b.hi)};
}

INLINE pair load_pair(const double *hi, const double *lo, Size i, Size n) {
    if (n == W) return (pair){load(hi + i), lo ? load(lo + i) : splat(0)};
    return (pair){load_first(hi + i, n), lo ? load_first(lo + i, n) : splat(0)};
}

INLINE void store_pair(double *hi, double *lo, Size i, Size n, pair value) {
    if (n == W) store(hi + i, value.hi), store(lo + i, value.lo);
    else store_first(hi + i, value.hi, n), store_first(lo + i, value.lo, n);
}

static void dd_subtract(double *hi, double *lo, const double *x, Size n) {
    EACH(i, n, store_pair(hi, lo, i, m, two_sum(load_pair(hi, NULL, i, m).hi, -load_pair(x, NULL, i, m).hi)));
}

static void dd_times(const double *hi, const double *lo, const double *x, Size n, double *out_hi, double *out_lo) {
    EACH(i, n, store_pair(out_hi, out_lo, i, m, pair_times(load_pair(hi, lo, i, m), load_pair(x, NULL, i, m))));
}

static void dd_add(double *hi, double *lo, const double *x_hi, const double *x_lo, Size n) {
    EACH(i, n, store_pair(hi, lo, i, m, pair_add(load_pair(hi, lo, i, m), load_pair(x_hi, x_lo, i, m))));
}

static void dd_axpy(double *hi, double *lo, double a_hi, double a_lo, const double *x_hi, const double *x_lo,
                    Size n) {
    pair a = {splat(a_hi), splat(a_lo)};
    EACH(i, n, store_pair(hi, lo, i, m, pair_add(load_pair(hi, lo, i, m), pair_times(a, load_pair(x_hi, x_lo, i, m)))));
}

INLINE pair join_pairs(pair a, pair b, int h) {
    exchange(&a.hi, &b.hi, h);
    exchange(&a.lo, &b.lo, h);
    return pair_add(a, b);
}

INLINE void dd_project_columns(const double *z_hi, const double *z_lo, Size ld, Size rows, Size cols,
                               const double *v_hi, const double *v_lo, double *out_hi, double *out_lo, int n) {
    pair sums[W];
    Size at[W];
    UNROLL for (int j = 0; j < W; j++) sums[j].hi = sums[j].lo = splat(0), at[j] = smaller(j, cols - 1) * ld;
    for (Size i = 0; i < rows; i += W, z_hi += W, z_lo += W) {
        pair v = load_pair(v_hi, v_lo, i, W);
        AFRESH(z_hi);
        AFRESH(z_lo);
        UNROLL for (int j = 0; j < n; j++) {
            /* two_sum of the product, whose own rounding error the fused step recovers too. */
            vec z = load(z_hi + at[j]), sum = sums[j].hi + z * v.hi, part = sum - sums[j].hi;
            vec error = madd(z, v.lo, madd(load(z_lo + at[j]), v.hi, fused(z, v.hi, -part)));
            sums[j].lo += (sums[j].hi - (sum - part)) + error;
            sums[j].hi = sum;
        }
    }
    store_pair(out_hi, out_lo, 0, smaller(W, cols), FOLD(join_pairs, sums));
}

static void dd_project(const double *z_hi, const double *z_lo, Size ld, Size rows, Size cols, const double *v_hi,
                       const double *v_lo, double *out_hi, double *out_lo) {
    for (Size j = 0; j < cols; j += W) {
        const double *hi = z_hi + j * ld, *lo = z_lo + j * ld;
        if (cols - j > W / 2) dd_project_columns(hi, lo, ld, rows, cols - j, v_hi, v_lo, out_hi + j, out_lo + j, W);
        else dd_project_columns(hi, lo, ld, rows, cols - j, v_hi, v_lo, out_hi + j, out_lo + j, W / 2);
    }
}
