/* Products with a vector, straight from the user's rows. Packing a wide row costs more than these do. */

/* n shifted values of each of W rows, from column j on. */
INLINE void load_square(const Matrix *x, const Size offset[W], int single, Size j, Size n, vec v[W], Ahead *place) {
    const char *at = x->data + j * (single ? 4 : 8);
    const vec shift = load_as(x->shift + j, 0, n);
    AFRESH(at);
    fetch(place, W * W / 8 + (W < 4));
    UNROLL for (int r = 0; r < W; r++) v[r] = load_as(at + offset[r], single, n) - shift;
}

INLINE void combine_strip(const Matrix *x, int single, Size i, const double *c, double *out, Ahead *place) {
    Size offset[W];
    vec v[W], sum[W];
    locate_rows(x, i, offset);
    UNROLL for (int r = 0; r < W; r++) sum[r] = splat(0);
    EACH(j, x->cols, {
        load_square(x, offset, single, j, m, v, place);
        UNROLL for (int r = 0; r < W; r++) sum[r] = madd(v[r], load_as(c + 1 + j, 0, m), sum[r]);
    });
    store(out + i, fold(sum) + c[0]);
}

static void combine_rows(const Matrix *matrix, const double *c, double *out, Ahead *ahead) {
    const Matrix x = *matrix;
    Ahead place = resume(ahead);
    for (Size i = 0; i < ((x.rows + 7) & ~7); i += W)
        if (x.single) combine_strip(&x, 1, i, c, out, &place);
        else combine_strip(&x, 0, i, c, out, &place);
    suspend(ahead, &place);
}

INLINE void project_strip(const Matrix *x, int single, Size i, const double *factor, double *out, Ahead *place) {
    Size offset[W];
    vec v[W], own[W];
    locate_rows(x, i, offset);
    UNROLL for (int r = 0; r < W; r++) own[r] = splat(factor[i + r]);
    EACH(j, x->cols, {
        load_square(x, offset, single, j, m, v, place);
        vec sum = v[0] * own[0];
        UNROLL for (int r = 1; r < W; r++) sum = madd(v[r], own[r], sum);
        store(out + j, load(out + j) + sum);
    });
}

static void project_rows(const Matrix *matrix, const double *v, double *out, Ahead *ahead) {
    const Matrix x = *matrix;
    Ahead place = resume(ahead);
    vec sum = {0};
    memset(out + 1, 0, (x.cols + W - 1) / W * sizeof(vec));
    for (Size i = 0; i < x.rows; i += W) {
        if (x.single) project_strip(&x, 1, i, v, out + 1, &place);
        else project_strip(&x, 0, i, v, out + 1, &place);
        sum += load(v + i);
    }
    out[0] = total(sum);
    suspend(ahead, &place);
}
