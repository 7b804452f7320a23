/* The logistic and normal distributions, to full relative precision in both tails. */
#include "coefficients.h"

#define LOG_2 0.6931471805599453
#define LOG_ROOT_2PI 0.9189385332046728
#define INVERSE_ROOT_2PI 0.3989422804014327
#define ROUNDER 0x1.8p52 /* adding it leaves the nearest integer in the low bits */

/* Horner's rule on the even and the odd terms apart, to halve the chain of dependent steps. */
#define POLYNOMIAL(c, x) polynomial(c, sizeof c / sizeof *c, x)
INLINE vec polynomial(const double *c, int n, vec x) {
    vec square = x * x, sum[2];
    sum[(n - 1) % 2] = splat(c[n - 1]), sum[n % 2] = splat(c[n - 2]);
    UNROLL for (int i = n - 3; i >= 0; i--) sum[i % 2] = madd(sum[i % 2], square, splat(c[i]));
    return madd(sum[1], x, sum[0]);
}

/* exp(x + small) for x <= 0. The power of two is applied in two steps, so that underflow is gradual. */
INLINE vec exp_negative(vec x, vec small) {
    mask under = x < -750.0;
    vec rounded = madd(x, splat(1 / LOG_2), splat(ROUNDER)), k = rounded - ROUNDER;
    vec r = madd(k, splat(-0x1.62e42fee00000p-1), x) + madd(k, splat(-0x1.a39ef35793c76p-33), small);
    vec power = (vec)(((bits)rounded + (1023 + 100)) << 52);
    return pick(under, splat(0), POLYNOMIAL(EXP, r) * power * 0x1p-100);
}

/* log((1 + s)/(1 - s)) for |s| <= 1/3 */
INLINE vec log_ratio(vec s) { return s * POLYNOMIAL(ATANH, s * s); }

/* x = 2^exponent times the result, which lies in [0.75, 1.5). */
INLINE vec fraction(vec x, vec *exponent) {
    bits biased = ((bits)x + ((uint64_t)1 << 51)) >> 52;
    *exponent = (vec)(biased | (bits)splat(ROUNDER)) - (ROUNDER + 1023);
    return (vec)((bits)x - ((biased - 1023) << 52));
}

static void weigh(const double *weight, Size rows, double *positive, double *negative, double *logs) {
    mask above = {0}, below = {0};
    vec sum = {0}, exponent;
    for (Size i = 0; i < rows; i += W) {
        vec w = load(weight + i), f = fraction(pick(w > 0.0, w, splat(1)), &exponent);
        above -= w > 0.0, below -= w < 0.0;
        sum += madd(exponent, splat(LOG_2), log_ratio((f - 1) / (f + 1)));
    }
    *positive += total(__builtin_convertvector(above, vec));
    *negative += total(__builtin_convertvector(below, vec));
    *logs += total(sum);
}

INLINE vec normal_density(vec a) {
    vec half = -0.5 * a, product = half * a;
    return exp_negative(product, fused(half, a, -product)) * INVERSE_ROOT_2PI;
}

/* phi(a)/Phi(-a) - a. Taken as a difference, it would lose a*a units in the last place. */
INLINE vec mills_excess(vec a) {
    a = pick(a > 1e20, splat(1e20), a);
    return POLYNOMIAL(MILLS_TOP, a) / POLYNOMIAL(MILLS_BOTTOM, a);
}

/* log F(z) with its first derivative and its negated second. */
typedef struct {
    vec log, slope, curvature;
} Terms;

/* `decay` is exp(-|z|). */
INLINE Terms logit_terms(vec z, vec decay) {
    mask wrong = z < 0.0;
    vec inverse = 1 / ((1 + decay) * (2 + decay)), large = inverse * (2 + decay), small = decay * large;
    vec log = pick(wrong, z, splat(0)) - log_ratio(decay * (1 + decay) * inverse);
    return (Terms){log, pick(wrong, large, small), small * large};
}

/* With hazard = phi/Phi(-|z|): Phi(-|z|) = phi/hazard, and Phi(|z|) = (hazard - phi)/hazard. */
INLINE Terms probit_terms(vec z, vec phi, vec excess) {
    mask wrong = z < 0.0;
    /* Capped, so that squares stay finite. */
    vec a = pick(magnitude(z) > 1e150, splat(1e150), magnitude(z)), hazard = a + excess;
    vec exponent, f = fraction(hazard, &exponent);
    vec top = pick(wrong, f - 1, phi), bottom = pick(wrong, f + 1, 2 * hazard - phi);
    vec inverse = 1 / (bottom * (hazard - phi));
    vec slope = pick(wrong, hazard, phi * (hazard * bottom * inverse));
    vec rest = madd(0.5 * a, a, madd(exponent, splat(LOG_2), splat(LOG_ROOT_2PI)));
    vec log = -(pick(wrong, rest, splat(0)) + log_ratio(top * ((hazard - phi) * inverse)));
    return (Terms){log, slope, slope * pick(wrong, excess, slope + a)};
}

/* Short loops, with the outputs as scratch between them, let several rows be in flight at once. */
INLINE void likelihood(int probit, const double *eta, const double *y, const double *weight, Size rows,
                       double floor, double *score, double *curvature, Tally *tally, Ahead *ahead) {
    Ahead place = resume(ahead);
    for (Size i = 0; i < rows; i += W) {
        vec a = magnitude(load(eta + i));
        fetch(&place, 3);
        store(score + i, probit ? normal_density(a) : exp_negative(-a, splat(0)));
    }
    if (probit)
        for (Size i = 0; i < rows; i += W) store(curvature + i, mills_excess(magnitude(load(eta + i))));
    vec loglik = {0};
    mask wrong = {0}, far = {0}, fractional = {0};
    for (Size i = 0; i < rows; i += W) {
        fetch(&place, 6);
        vec outcome = load(y + i), w = load(weight + i), sign = 2 * outcome - 1, z = sign * load(eta + i);
        Terms terms = probit ? probit_terms(z, load(score + i), load(curvature + i)) : logit_terms(z, load(score + i));
        vec r = w * terms.slope;
        store(score + i, sign * r);
        store(curvature + i, w * terms.curvature);
        loglik = madd(w, terms.log, loglik);
        wrong |= (w > 0.0) & (z <= 0.0);
        far |= (w > 0.0) & (r * terms.slope <= floor * terms.curvature);
        fractional |= (outcome != 0.0) & (outcome != 1.0);
    }
    suspend(ahead, &place);
    tally->loglik += total(loglik);
    tally->wrong -= total(__builtin_convertvector(wrong, vec));
    tally->far -= total(__builtin_convertvector(far, vec));
    tally->fractional -= total(__builtin_convertvector(fractional, vec));
}

static void logit_likelihood(const double *eta, const double *y, const double *weight, Size rows, double floor,
                             double *score, double *curvature, Tally *tally, Ahead *ahead) {
    likelihood(0, eta, y, weight, rows, floor, score, curvature, tally, ahead);
}

static void probit_likelihood(const double *eta, const double *y, const double *weight, Size rows, double floor,
                              double *score, double *curvature, Tally *tally, Ahead *ahead) {
    likelihood(1, eta, y, weight, rows, floor, score, curvature, tally, ahead);
}

static void logit_mean(const double *eta, Size rows, double *mean, double *density, double *bend) {
    for (Size i = 0; i < rows; i += W) {
        vec z = load(eta + i), decay = exp_negative(-magnitude(z), splat(0));
        vec large = 1 / (1 + decay), small = decay * large;
        store(mean + i, pick(z < 0.0, small, large));
        store(density + i, small * large);
        store(bend + i, small * large * pick(z < 0.0, large - small, small - large));
    }
}

static void probit_mean(const double *eta, Size rows, double *mean, double *density, double *bend) {
    for (Size i = 0; i < rows; i += W) {
        vec z = load(eta + i), a = magnitude(z), phi = normal_density(a), small = phi / (a + mills_excess(a));
        store(mean + i, pick(z < 0.0, small, 1 - small));
        store(density + i, phi);
        store(bend + i, -z * phi);
    }
}
