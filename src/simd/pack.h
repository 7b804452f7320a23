/* From the user's memory to a tile. */

INLINE vec load_as(const char *p, int single, Size n) {
    if (n == W) return single ? load_singles(p) : load(p);
    return single ? load_first_singles(p, n) : load_first(p, n);
}

/* Transpose n <= most columns of W rows. A constant `most` lets the compiler drop unused shuffles. */
INLINE void pack_square(const char *const row[W], Size j, int single, Size n, int most, const double *shift,
                        double *out, Size ld, Ahead *place) {
    vec v[W];
    fetch(place, (most * W + 7) / 8);
    UNROLL for (int i = 0; i < W; i++) v[i] = load_as(row[i] + j * (single ? 4 : 8), single, n);
    transpose(v);
    UNROLL for (int c = 0; c < most; c++)
        if (c < n) store(out + (j + c) * ld, v[c] - shift[j + c]);
}

INLINE void pack_rows_as(const char *x, Size stride, const int64_t *index, int single, Size rows, Size cols,
                         const double *shift, double *out, Size ld, Ahead *place) {
    for (Size i = 0; i < rows; i += W) {
        const char *row[W];
        if (!index && i + W <= rows) {
            UNROLL for (int r = 0; r < W; r++) row[r] = x + (i + r) * stride;
        } else {
            UNROLL for (int r = 0; r < W; r++) {
                Size at = smaller(i + r, rows - 1);
                row[r] = x + (index ? index[at] : at) * stride;
            }
        }
        Size j = 0;
        for (; j + W <= cols; j += W) pack_square(row, j, single, W, W, shift, out + i, ld, place);
        if (cols - j > W / 2) pack_square(row, j, single, cols - j, W - 1, shift, out + i, ld, place);
        else if (cols - j > 2) pack_square(row, j, single, cols - j, W / 2, shift, out + i, ld, place);
        else if (cols - j > 0) pack_square(row, j, single, cols - j, 2, shift, out + i, ld, place);
    }
}

static void pack_rows(const char *x, Size stride, const int64_t *index, int single, Size rows, Size cols,
                      const double *shift, double *out, Size ld, Ahead *ahead) {
    Ahead place = resume(ahead);
    if (single) pack_rows_as(x, stride, index, 1, rows, cols, shift, out, ld, &place);
    else pack_rows_as(x, stride, index, 0, rows, cols, shift, out, ld, &place);
    suspend(ahead, &place);
}

static void pack_column(const char *x, int single, Size rows, double shift, double *out, Ahead *ahead) {
    Ahead place = resume(ahead);
    Size i = 0, size = single ? 4 : 8;
    for (; i + 32 <= rows; i += 32) {
        fetch(&place, 2);
        UNROLL for (int r = 0; r < 32; r += W) store(out + i + r, load_as(x + size * (i + r), single, W) - shift);
    }
    for (; i < rows; i += W) store(out + i, load_as(x + size * i, single, smaller(W, rows - i)) - shift);
    suspend(ahead, &place);
}

/* Fletcher's two running sums, over eight lanes whatever W is. The high half of each word is folded
   down first, because small integers and signs differ only there. */
static uint64_t digest(const double *z, Size ld, Size rows, Size cols, Ahead *ahead) {
    Ahead place = resume(ahead);
    bits sum[8 / W] = {{0}}, ranked[8 / W] = {{0}};
    for (Size j = 0; j < cols; j++)
        for (Size i = 0; i < rows; i += 8) {
            if (i % 32 == 0) fetch(&place, 2);
            UNROLL for (int part = 0; part < 8 / W; part++) {
                bits word = (bits)load(z + j * ld + i + part * W);
                sum[part] += word ^ (word >> 32);
                ranked[part] += sum[part];
            }
        }
    suspend(ahead, &place);
    uint64_t hash = 0;
    UNROLL for (int l = 0; l < 8; l++)
        hash = (hash + sum[l / W][l % W] * 0xD6E8FEB86659FD93u + ranked[l / W][l % W]) * 0x9E3779B97F4A7C15u;
    return hash;
}
