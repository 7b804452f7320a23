/* Each link: the mean as a function of eta, to full relative precision in both tails, and its inverse. */

#define LOG_ROOT_2PI 0.9189385332046728
#define INVERSE_ROOT_2PI 0.3989422804014327
/* Beyond this |eta|, exp(eta) or its reciprocal leaves no room to be multiplied by anything. */
#define LARGEST_EXPONENT 600

typedef struct {
    vec mean, complement, slope, curvature;
} Mean;

/* Defines the leaf NAME_means from NAME_mean. */
#define MEANS(name)                                                                   \
    static void name##_means(const double *eta, Size rows, Means out) {               \
        for (Size i = 0; i < rows; i += W) {                                          \
            Mean at = name##_mean(load(eta + i));                                     \
            store(out.mean + i, at.mean), store(out.complement + i, at.complement);   \
            store(out.slope + i, at.slope), store(out.curvature + i, at.curvature);   \
        }                                                                             \
    }

INLINE Mean logit_mean(vec eta) {
    mask low = eta < 0.0;
    vec decay = exp_negative(-magnitude(eta), splat(0)), large = 1 / (1 + decay), small = decay * large;
    vec mean = pick(low, small, large), complement = pick(low, large, small);
    return (Mean){mean, complement, small * large, small * large * (complement - mean)};
}
MEANS(logit)
static double logit_link(double mean) { return log(mean / (1 - mean)); }

INLINE vec normal_density(vec a) {
    vec half = -0.5 * a, product = half * a;
    return exp_negative(product, fused(half, a, -product)) * INVERSE_ROOT_2PI;
}

/* phi(a)/Phi(-a) - a. Taken as a difference, it would lose a*a units in the last place. */
INLINE vec mills_excess(vec a) {
    a = pick(a > 1e20, splat(1e20), a);
    return POLYNOMIAL(MILLS_TOP, a) / POLYNOMIAL(MILLS_BOTTOM, a);
}

INLINE Mean probit_mean(vec eta) {
    mask low = eta < 0.0;
    vec a = magnitude(eta), phi = normal_density(a), small = phi / (a + mills_excess(a));
    return (Mean){pick(low, small, 1 - small), pick(low, 1 - small, small), phi, -eta * phi};
}
MEANS(probit)
/* Tukey's lambda distribution is close enough to the normal for a start. */
static double probit_link(double mean) { return 4.91 * (pow(mean, 0.14) - pow(1 - mean, 0.14)); }

INLINE Mean cloglog_mean(vec eta) {
    vec hazard = exponential(at_most(eta, LARGEST_EXPONENT)), survival = exp_negative(-hazard, splat(0));
    return (Mean){-exp_minus_one(-hazard), survival, hazard * survival, hazard * survival * (1 - hazard)};
}
MEANS(cloglog)
static double cloglog_link(double mean) { return log(-log1p(-mean)); }

INLINE Mean log_mean(vec eta) {
    vec mean = exponential(eta);
    return (Mean){mean, 1 - mean, mean, mean};
}
MEANS(log)
static double log_link(double mean) { return log(mean); }

INLINE Mean identity_mean(vec eta) { return (Mean){eta, 1 - eta, splat(1), splat(0)}; }
MEANS(identity)
static double identity_link(double mean) { return mean; }

INLINE Mean inverse_mean(vec eta) {
    vec mean = 1 / eta;
    return (Mean){mean, 1 - mean, -mean * mean, 2 * mean * mean * mean};
}
MEANS(inverse)
static double inverse_link(double mean) { return 1 / mean; }

INLINE Mean sqrt_mean(vec eta) { return (Mean){eta * eta, 1 - eta * eta, 2 * eta, splat(2)}; }
MEANS(sqrt)
static double sqrt_link(double mean) { return sqrt(mean); }
