/* Products of a tile with a vector and with itself. */

INLINE void combine_rows(const double *z, Size ld, Size cols, const double *c, double *out, int n, Ahead *ahead) {
    vec sum[8] = {{0}};
    const int lines = n * W / 16;
    Cursor cursor = claim(ahead, cols * lines);
    for (Size j = 0; j < cols; j++) {
        vec factor = splat(c[j]);
        UNROLL for (int r = 0; r < lines; r++) fetch(&cursor);
        UNROLL for (int r = 0; r < n; r++) sum[r] = madd(load(z + j * ld + r * W), factor, sum[r]);
    }
    UNROLL for (int r = 0; r < n; r++) store(out + r * W, sum[r]);
}

static void combine(const double *z, Size ld, Size rows, Size cols, const double *c, double *out, Ahead *ahead) {
    Size i = 0;
    for (; i + 8 * W <= rows; i += 8 * W) combine_rows(z + i, ld, cols, c, out + i, 8, ahead);
    for (; i < rows; i += W) combine_rows(z + i, ld, cols, c, out + i, 1, NULL);
}

INLINE void project_columns(const double *z, Size ld, Size rows, Size cols, const double *v, double *out, int n,
                            Ahead *ahead) {
    vec sum[8] = {{0}};
    const double *column[8];
    UNROLL for (int j = 0; j < n; j++) column[j] = z + smaller(j, cols - 1) * ld;
    Cursor cursor = claim(ahead, rows / W * (n * W / 16));
    for (Size i = 0; i < rows; i += W) {
        vec factor = load(v + i);
        UNROLL for (int r = 0; r < n * W / 16; r++) fetch(&cursor);
        UNROLL for (int j = 0; j < n; j++) sum[j] = madd(load(column[j] + i), factor, sum[j]);
    }
    UNROLL for (int j = 0; j < n; j += W)
        if (j < cols) store_first(out + j, fold(sum + j), smaller(W, cols - j));
}

static void project(const double *z, Size ld, Size rows, Size cols, const double *v, double *out, Ahead *ahead) {
    for (Size j = 0; j < cols; j += 8) {
        if (cols - j > 4) project_columns(z + j * ld, ld, rows, cols - j, v, out + j, 8, ahead);
        else project_columns(z + j * ld, ld, rows, cols - j, v, out + j, 4, ahead);
    }
}

static void scale_by_root(double *z, Size ld, Size rows, Size cols, const double *weight) {
    for (Size i = 0; i < rows; i += W) {
        vec factor = root(load(weight + i));
        for (Size j = 0; j < cols; j++) store(z + j * ld + i, load(z + j * ld + i) * factor);
    }
}

static void row_norms(const double *z, Size ld, Size rows, Size cols, double *out) {
    for (Size i = 0; i < rows; i += W) {
        vec sum = {0};
        for (Size j = 0; j < cols; j++) sum = madd(load(z + j * ld + i), load(z + j * ld + i), sum);
        store(out + i, sum);
    }
}

/* Columns i.. against columns j..: n by GRAM_BLOCK sums in registers, or a triangle of side n. */
INLINE void gram_block(const double *z, Size ld, Size rows, Size i, Size j, int n, int diagonal, const Size *place,
                       double *out, Size ldo, Ahead *ahead) {
    enum { B = GRAM_BLOCK };
    const int width = diagonal ? n : B;
    vec sum[16] = {{0}};
    const double *left = z + i * ld, *right = z + j * ld;
    Cursor cursor = claim(ahead, rows / W * (W / 4));
    for (Size r = 0; r < rows; r += W) {
        vec other[B];
        UNROLL for (int line = 0; line < W / 4; line++) fetch(&cursor);
        UNROLL for (int b = 0; b < width; b++) other[b] = load(right + b * ld + r);
        UNROLL for (int a = 0; a < n; a++) {
            vec own = diagonal ? other[a] : load(left + a * ld + r);
            UNROLL for (int b = 0; b < width; b++)
                if (b <= a || !diagonal) sum[a * B + b] = madd(own, other[b], sum[a * B + b]);
        }
    }
    double folded[16];
    UNROLL for (int s = 0; s < n * B; s += W) store(folded + s, fold(sum + s));
    UNROLL for (int a = 0; a < n; a++)
        UNROLL for (int b = 0; b < width; b++)
            if (b <= a || !diagonal) out[place[i + a] * ldo + place[j + b]] += folded[a * B + b];
}

INLINE void gram_strip(const double *z, Size ld, Size rows, Size i, int n, const Size *place, double *out, Size ldo,
                       Ahead *ahead) {
    for (Size j = 0; j < i; j += GRAM_BLOCK) gram_block(z, ld, rows, i, j, n, 0, place, out, ldo, ahead);
    gram_block(z, ld, rows, i, i, n, 1, place, out, ldo, ahead);
}

static void gram(const double *z, Size ld, Size rows, Size cols, const Size *place, double *out, Size ldo,
                 Ahead *ahead) {
    Size i = 0;
    for (; i + GRAM_BLOCK <= cols; i += GRAM_BLOCK) gram_strip(z, ld, rows, i, GRAM_BLOCK, place, out, ldo, ahead);
    UNROLL for (int n = 1; n < GRAM_BLOCK; n++)
        if (cols - i == n) gram_strip(z, ld, rows, i, n, place, out, ldo, ahead);
}

static void add_rows(const double *z, Size ld, Size rows, Size cols, const double *v, const int64_t *index,
                     double *out, Ahead *ahead) {
    Cursor cursor = claim(ahead, rows / W * cols * W / 8);
    for (Size i = 0; i < rows; i += W)
        for (Size j = 0; j < cols; j += W) {
            Size n = smaller(W, cols - j);
            vec part[W], factor = load(v + i);
            UNROLL for (int c = 0; c < W; c++) part[c] = load(z + smaller(j + c, cols - 1) * ld + i) * factor;
            transpose(part);
            for (Size line = 0; line < n * W / 8; line++) fetch(&cursor);
            UNROLL for (int r = 0; r < W; r++) {
                if (i + r >= rows) break;
                __builtin_prefetch(out + index[smaller(i + r + 16, rows - 1)] * cols + j + n - 1, 1);
                double *row = out + index[i + r] * cols + j;
                if (n == W) store(row, load(row) + part[r]);
                else for (Size c = 0; c < n; c++) row[c] += part[r][c];
            }
        }
}
