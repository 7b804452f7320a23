/* The likelihoods of a response with several classes. */

/* Across a narrower class, a difference would keep under 12 digits, and the trapezoid rule keeps more. */
#define NARROW_CLASS 1e-4

static void multinomial(const Classes *given, Size ld, double *eta, double *score, Tally *tally) {
    const Classes c = *given;
    double *largest = score; /* the first class has no equation, so its column is free */
    for (Size i = 0; i < c.rows; i += W) {
        vec top = load(eta + i), own = top, y = load(c.y + i);
        for (Size k = 1; k < c.count; k++) {
            vec other = load(eta + k * ld + i);
            top = pick(other > top, other, top), own = pick(y == c.values[k], other, own);
        }
        store(largest + i, top), store(score + ld + i, own - top);
    }
    for (Size k = 0; k < c.count; k++)
        for (Size i = 0; i < c.rows; i += W)
            store(eta + k * ld + i, exp_negative(load(eta + k * ld + i) - load(largest + i), splat(0)));
    vec loglik = {0};
    mask far = {0};
    for (Size i = 0; i < c.rows; i += W) {
        vec y = load(c.y + i), w = load(c.weight + i), shortfall = load(score + ld + i), sum = {0}, others = {0};
        for (Size k = 0; k < c.count; k++) {
            vec odds = load(eta + k * ld + i);
            sum += odds, others += pick(y == c.values[k], splat(0), odds);
        }
        vec inverse = 1 / sum;
        loglik = madd(w, shortfall - log_given_excess(sum, pick(shortfall == 0.0, others, sum - 1)), loglik);
        for (Size k = 0; k < c.count; k++) {
            vec p = load(eta + k * ld + i) * inverse;
            store(eta + k * ld + i, p);
            store(score + k * ld + i, w * pick(y == c.values[k], others * inverse, -p));
            far |= (w > 0.0) & (w * p <= c.floor);
        }
    }
    tally->deviance -= 2 * total(loglik), tally->far += lanes_set(far);
}

static void class_bounds(const Classes *given, const double *cuts, const double *cuts_lo, double end,
                         const double *eta, double *upper, double *lower, double *width) {
    const Classes c = *given;
    for (Size i = 0; i < c.rows; i += W) {
        vec y = pick(load(c.weight + i) > 0.0, load(c.y + i), splat(c.values[0]));
        vec high = splat(cuts[0]), low = splat(-end), rest = {0};
        for (Size k = 1; k < c.count; k++) {
            mask own = y == c.values[k];
            high = pick(own, splat(k + 1 < c.count ? cuts[k] : end), high), low = pick(own, splat(cuts[k - 1]), low);
            if (cuts_lo && k + 1 < c.count) rest = pick(own, splat(cuts_lo[k] - cuts_lo[k - 1]), rest);
        }
        store(upper + i, high - load(eta + i)), store(lower + i, low - load(eta + i));
        store(width + i, (high - low) + rest);
    }
}

INLINE Trial below(vec bound, int probit) {
    vec a = magnitude(bound);
    if (probit) return probit_trial(bound, bound, normal_density(a), mills_excess(a));
    return logit_trial(bound, bound, exp_negative(-a, splat(0)), bound);
}

/* log(F(u) - F(l)) = log F(u) + log(1 - r), where r = F(l)/F(u). An interval that lies mostly above zero is
   mirrored first, so that the difference is always taken in the lower tail, where F keeps its digits. */
INLINE void intervals_of(const Classes *given, Intervals out, Tally *tally, int probit) {
    const Classes c = *given;
    vec loglik = {0};
    mask far = {0};
    for (Size i = 0; i < c.rows; i += W) {
        vec upper = load(out.upper + i), lower = load(out.lower + i), w = load(c.weight + i);
        mask mirrored = upper > -lower;
        vec from = pick(mirrored, -upper, lower);
        Trial top = below(pick(mirrored, -lower, upper), probit), bottom = below(from, probit);
        mask bounded = from > -INFINITY;
        vec width = load(out.coupling + i);
        mask narrow = width < NARROW_CLASS;
        vec mean_slope = 0.5 * (top.slope + bottom.slope) + width / 12 * (top.curvature - bottom.curvature);
        vec log_r = pick(narrow, -width * mean_slope, at_most(bottom.log - top.log, 0));
        vec fall = pick(narrow, -0.5 * width * (top.curvature + bottom.curvature), top.slope - bottom.slope);
        log_r = pick(bounded, log_r, splat(-INFINITY));
        vec r = exp_negative(log_r, splat(0)), rest = -exp_minus_one(log_r), inverse = 1 / rest;
        vec weight = w * inverse, odds = r * inverse, gap = fall * inverse;
        vec top_score = weight * top.slope, bottom_score = w * odds * bottom.slope;
        vec top_curvature = weight * top.curvature + top_score * r * gap;
        vec bottom_curvature = -w * odds * bottom.curvature - bottom_score * gap;
        vec coupling = top_score * odds * bottom.slope;
        loglik = madd(w, top.log + pick(rest > 0.0, log_given_excess(rest, -r), splat(-INFINITY)), loglik);
        far |= (w > 0.0) & (top_score * top_score <= c.floor * (top_curvature + coupling));
        far |= (w > 0.0) & bounded & (bottom_score * bottom_score <= c.floor * (bottom_curvature + coupling));
        store(out.upper + i, pick(mirrored, bottom_score, top_score));
        store(out.lower + i, -pick(mirrored, top_score, bottom_score));
        store(out.upper_curvature + i, pick(mirrored, bottom_curvature, top_curvature));
        store(out.lower_curvature + i, pick(mirrored, top_curvature, bottom_curvature));
        store(out.coupling + i, coupling);
        vec score = w * madd(r, gap, top.slope); /* top_score - bottom_score, with nothing to cancel */
        store(out.score + i, pick(mirrored, score, -score));
        store(out.curvature + i, w * at_least(top.curvature + odds * (top.curvature - bottom.curvature) + r * gap * gap, 0));
    }
    tally->deviance -= 2 * total(loglik), tally->far += lanes_set(far);
}

static void intervals(const Classes *given, int probit, Intervals out, Tally *tally) {
    if (probit) intervals_of(given, out, tally, 1);
    else intervals_of(given, out, tally, 0);
}

static double beside_cut(const Classes *given, Size cut, const double *under, const double *over, double *out) {
    const Classes c = *given;
    const double first = c.values[cut], second = c.values[cut + 1];
    vec sum = {0};
    for (Size i = 0; i < c.rows; i += W) {
        vec y = load(c.y + i), own = under ? pick(y == first, load(under + i), splat(0)) : splat(0);
        own = pick(y == second, load(over + i), own);
        store(out + i, own), sum += own;
    }
    return total(sum);
}
