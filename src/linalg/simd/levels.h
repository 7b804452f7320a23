/* The largest absorbed factor's levels, for four right-hand sides at once. See src/solvers/panel.pxd. */

#define PIECE (W < 4 ? W : 4)
typedef double piece __attribute__((vector_size(8 * PIECE), aligned(8)));
typedef struct {
    piece part[4 / PIECE];
} Four;

/* x + factor·y */
INLINE Four four_add(Four x, double factor, Four y) {
    UNROLL for (int p = 0; p < 4 / PIECE; p++) x.part[p] += factor * y.part[p];
    return x;
}

/* What the compiler may take as known. A plain panel has no slopes. */
typedef struct {
    Size nentries;
    int plain, weighted, gathers;
} Shape;

INLINE double entry_value(const Entry *entry, Shape shape, Size i) {
    return shape.plain || !entry->values ? 1 : entry->values[i];
}

INLINE Four row_of(const Entry *entries, Shape shape, const Four *others, Size i) {
    if (!shape.gathers) return (Four){0};
    Four total = others[entries[0].codes[i]];
    for (Size e = 1; e < shape.nentries; e++)
        total = four_add(total, entry_value(entries + e, shape, i), others[entries[e].first + entries[e].codes[i]]);
    return total;
}

INLINE double basis_of(const Layout *layout, const double *transform, Size r, Size i) {
    double total = transform[r * layout->width];
    for (Size s = 1; s <= r; s++) total += transform[r * layout->width + s] * layout->slopes[s][i];
    return total;
}

INLINE void fit_level(const Layout *layout, const Entry *entries, Shape shape, Size g, const Four *others, Four *coef,
                      Four *out) {
    const Size start = layout->starts[g], stop = layout->starts[g + 1], width = shape.plain ? 1 : layout->width;
    const double *weights = layout->weights, *transform = width > 1 ? layout->transforms + g * width * width : NULL;
    for (Size r = 0; r < width; r++) {
        Four total = coef[r];
        for (Size i = start; shape.gathers && i < stop; i++) {
            double factor = (shape.weighted ? weights[i] : 1) * (r ? basis_of(layout, transform, r, i) : 1);
            total = four_add(total, -factor, row_of(entries, shape, others, i));
        }
        coef[r] = four_add((Four){0}, layout->precisions[g * width + r], total);
    }
    const Four mean = coef[0];
    for (Size i = start; out && i < stop; i++) {
        Four fitted = shape.gathers ? four_add(mean, 1, row_of(entries, shape, others, i)) : mean;
        for (Size r = 1; r < width; r++) fitted = four_add(fitted, basis_of(layout, transform, r, i), coef[r]);
        for (Size e = 0; e < shape.nentries; e++) {
            Four *total = out + entries[e].first + entries[e].codes[i];
            *total = four_add(*total, (shape.weighted ? weights[i] : 1) * entry_value(entries + e, shape, i), fitted);
        }
    }
}

enum { FEW_ENTRIES = 3 };

INLINE void fit_levels_as(const Layout *shared, Shape shape, Size first, Size last, const Four *others, Four *coef,
                          Four *out) {
    /* Copies on the stack, which the stores cannot change, can stay in registers. */
    const Layout layout = *shared;
    Entry few[FEW_ENTRIES];
    if (shape.plain) memcpy(few, layout.entries, shape.nentries * sizeof(Entry));
    for (Size g = first; g < last; g++, coef += layout.width)
        fit_level(&layout, shape.plain ? few : layout.entries, shape, g, others, coef, out);
}

static void fit_levels(const Layout *layout, Size first, Size last, const double *others, double *coef, double *out) {
    const int weighted = layout->weights != NULL, gathers = others != NULL;
    int plain = layout->width == 1 && 0 < layout->nentries && layout->nentries <= FEW_ENTRIES;
    for (Size e = 0; e < layout->nentries; e++) plain &= !layout->entries[e].values;
    UNROLL for (int count = 1; count <= FEW_ENTRIES; count++)
        UNROLL for (int way = 0; way < 4; way++)
            if (plain && layout->nentries == count && way == 2 * weighted + gathers)
                fit_levels_as(layout, (Shape){count, 1, way / 2, way % 2}, first, last, (const Four *)others,
                              (Four *)coef, (Four *)out);
    if (!plain)
        fit_levels_as(layout, (Shape){layout->nentries, 0, weighted, gathers}, first, last, (const Four *)others,
                      (Four *)coef, (Four *)out);
}
