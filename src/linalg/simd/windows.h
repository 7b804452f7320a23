/* Many small problems at once, one in each lane. */

#define UP(h, l) (l >= h ? l - h : W)
#define DOWN(h, l) (l + h < W ? l + h : W)
#define SPREAD(h) (backward ? SHUFFLE(v, splat(0), LANES(DOWN, h)) : SHUFFLE(v, splat(0), LANES(UP, h)))
INLINE vec scan(vec v, int backward) {
    v += SPREAD(1);
    if (W > 2) v += SPREAD(2);
    if (W > 4) v += SPREAD(4);
    return v;
}

static double running(const double *a, const double *b, Size rows, int backward, double start, double *out) {
    vec carry = {0};
    if (backward)
        for (Size i = rows - W; i >= 0; i -= W) {
            vec sums = scan(load(a + i) * load(b + i), 1);
            store(out + i, load(out + i) + (sums + carry));
            carry += splat(sums[0]);
        }
    else
        for (Size i = 0; i < rows; i += W) {
            vec sums = scan(load(a + i) * load(b + i), 0);
            store(out + i, (sums + carry) + start);
            carry += splat(sums[W - 1]);
        }
    return carry[0];
}

#define ENTRY(i, j) ((i) * ((i) + 1) / 2 + (j))
INLINE void sweep_lanes(const double *a, Size ld, Size side, Size m, const char *skip, double *out, vec *s,
                        vec *column) {
    for (Size e = 0; e < ENTRY(side, 0); e++) s[e] = load(a + e * ld);
    for (Size k = 0; k < m; k++) {
        if (skip[k]) continue;
        vec inverse = 1 / s[ENTRY(k, k)];
        for (Size i = 0; i < side; i++) column[i] = s[i < k ? ENTRY(k, i) : ENTRY(i, k)];
        for (Size i = 0; i < side; i++) {
            vec factor = column[i] * inverse;
            for (Size j = 0; j <= i; j++) s[ENTRY(i, j)] = madd(-factor, column[j], s[ENTRY(i, j)]);
        }
        for (Size i = 0; i < side; i++) s[i < k ? ENTRY(k, i) : ENTRY(i, k)] = column[i] * inverse;
        s[ENTRY(k, k)] = -inverse;
    }
    for (Size e = 0; e < ENTRY(side, 0); e++) store(out + e * ld, s[e]);
}

static void sweep_rows(const double *a, Size ld, Size rows, Size side, Size m, const char *skip, double *out,
                       double *scratch) {
    vec *s = (vec *)scratch;
    for (Size i = 0; i < rows; i += W) sweep_lanes(a + i, ld, side, m, skip, out + i, s, s + ENTRY(side, 0));
}
