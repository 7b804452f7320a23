/* The likelihood of one success or failure, under each binomial link. */

/* The log of the outcome's probability, the size of its derivative, its negated second derivative, and the odds
   against the outcome, which is Pearson's term. */
typedef struct {
    vec log, slope, curvature, odds;
} Trial;

/* A link has two functions of eta that come first, and NAME_trial gets their values. z is eta for a success and
   -eta for a failure. Short loops, with the outputs as scratch between them, keep several rows in flight. A response
   that is neither 0 nor 1 is tallied as a share, and makes the rest meaningless. */
#define TRIALS(name, first, second)                                                                           \
    static void name##_trials(const Observations *given, Tally *tally, Ahead *ahead) {                        \
        const Observations o = *given;                                                                        \
        Ahead place = resume(ahead);                                                                          \
        for (Size i = 0; i < o.rows; i += W) {                                                                \
            vec eta = load(o.eta + i);                                                                        \
            fetch_at(i, &place, 3);                                                                           \
            store(o.score + i, first);                                                                        \
        }                                                                                                     \
        for (Size i = 0; i < o.rows; i += W) second;                                                          \
        vec loglik = {0}, pearson = {0};                                                                      \
        mask wrong = {0}, far = {0}, shares = {0};                                                            \
        for (Size i = 0; i < o.rows; i += W) {                                                                \
            fetch_at(i, &place, 6);                                                                           \
            vec y = load(o.y + i), w = load(o.weight + i), sign = 2 * y - 1, z = sign * load(o.eta + i);      \
            Trial trial = name##_trial(z, y, load(o.score + i), load(o.curvature + i));                       \
            vec size = w * trial.slope;                                                                       \
            store(o.score + i, sign * size);                                                                  \
            store(o.curvature + i, w * trial.curvature);                                                      \
            loglik = madd(w, trial.log, loglik);                                                              \
            pearson += pick(w > 0.0, w * trial.odds, splat(0));                                               \
            wrong |= (w > 0.0) & (z <= 0.0);                                                                  \
            far |= (w > 0.0) & (size * trial.slope <= o.floor * trial.curvature);                             \
            shares |= (y != 0.0) & (y != 1.0);                                                                \
        }                                                                                                     \
        suspend(ahead, &place);                                                                               \
        tally->deviance -= 2 * total(loglik), tally->pearson += total(pearson);                               \
        tally->wrong += lanes_set(wrong), tally->far += lanes_set(far), tally->shares += lanes_set(shares);   \
    }

INLINE double lanes_set(mask m) { return -total(__builtin_convertvector(m, vec)); }

/* In most fits, every response and weight is 0 or 1 and every |z| is below a limit. Such rows need no logarithm of
   their own: their likelihood is 1 over the product of 1 + odds, which is kept less 1 so that small odds keep their
   digits. NAME_plain leaves the log out, and gives zeros if z and `first` are zero. Any other rows, and a product
   that overflows, go to NAME_trials. */
#define PLAIN_TRIALS(name, limit, first, second)                                                              \
    static void BINOMIAL_##name(const Observations *given, Tally *tally, Ahead *ahead) {                      \
        const Observations o = *given;                                                                        \
        if (!o.rows || lanes_set((unless_binary(load(o.y)) | unless_binary(load(o.weight))) != 0))            \
            return name##_trials(given, tally, ahead);                                                        \
        Ahead place = resume(ahead);                                                                          \
        mask unusual = {0}, wrong = {0}, far = {0};                                                           \
        for (Size i = 0; i < o.rows; i += W) {                                                                \
            vec y = load(o.y + i), w = load(o.weight + i), z = flipped(load(o.eta + i), y);                   \
            fetch_at(i, &place, 4);                                                                           \
            unusual |= unless_binary(y) | unless_binary(w) | ~(magnitude(z) < limit);                         \
            store(o.score + i, w * first);                                                                    \
        }                                                                                                     \
        for (Size i = 0; i < o.rows; i += W) second;                                                          \
        vec excess = {0}, pearson = {0};                                                                      \
        for (Size i = 0; i < o.rows; i += W) {                                                                \
            vec y = load(o.y + i), w = load(o.weight + i), z = w * flipped(load(o.eta + i), y);               \
            fetch_at(i, &place, 3);                                                                           \
            Trial trial = name##_plain(z, load(o.score + i), load(o.curvature + i));                          \
            store(o.score + i, flipped(trial.slope, y)), store(o.curvature + i, trial.curvature);             \
            excess = madd(excess, 1 + trial.odds, trial.odds), pearson += trial.odds;                         \
            wrong |= trial.odds > ABOUT_EVEN, far |= trial.odds < w * o.floor;                                \
        }                                                                                                     \
        suspend(ahead, &place);                                                                               \
        if (lanes_set(unusual != 0) || !(total(excess) < 1e300)) return name##_trials(given, tally, ahead);   \
        tally->deviance += 2 * total(log_given_excess(1 + excess, excess)), tally->pearson += total(pearson); \
        tally->wrong += lanes_set(wrong), tally->far += lanes_set(far);                                       \
    }

/* The odds at z = 0, less their rounding. */
#define ABOUT_EVEN (1 - 1e-14)

/* Has some bit set unless x is 0 or 1. */
INLINE mask unless_binary(vec x) { return (mask)madd(x, x, -x); }

/* x where y is 1, and -x where it is 0. The two differ in the bit that a shift by 2 makes the sign. */
INLINE vec flipped(vec x, vec y) { return (vec)((bits)x ^ (~((bits)y << 2) & (bits)splat(-0.0))); }

/* exp(x + small) for |x| < 700. */
INLINE vec moderate_exp(vec x, vec small) {
    vec rounded, r = reduced(x, small, &rounded);
    return POLYNOMIAL(EXP, r) * power_of_two(rounded, 0);
}

/* `decay` is exp(-|z|). */
INLINE Trial logit_trial(vec z, vec y, vec decay, vec unused) {
    mask wrong = z < 0.0;
    vec inverse = 1 / ((1 + decay) * (2 + decay)), large = inverse * (2 + decay), small = decay * large;
    vec log = pick(wrong, z, splat(0)) - log_ratio(decay * (1 + decay) * inverse);
    return (Trial){log, pick(wrong, large, small), small * large, pick(wrong, 1 / decay, decay)};
}
TRIALS(logit, exp_negative(-magnitude(eta), splat(0)), break)

INLINE Trial logit_plain(vec z, vec odds, vec unused) {
    vec probability = 1 / (1 + odds), slope = odds * probability;
    return (Trial){.slope = slope, .curvature = slope * probability, .odds = odds};
}
PLAIN_TRIALS(logit, LARGEST_EXPONENT, moderate_exp(-z, splat(0)), break)

/* With hazard = phi/Phi(-|z|): Phi(-|z|) = phi/hazard, and Phi(|z|) = (hazard - phi)/hazard. */
INLINE Trial probit_trial(vec z, vec y, vec phi, vec excess) {
    mask wrong = z < 0.0;
    vec a = at_most(magnitude(z), 1e150), hazard = a + excess; /* capped, so that squares stay finite */
    vec exponent, f = fraction(hazard, &exponent);
    vec top = pick(wrong, f - 1, phi), bottom = pick(wrong, f + 1, 2 * hazard - phi);
    vec inverse = 1 / (bottom * (hazard - phi));
    vec slope = pick(wrong, hazard, phi * (hazard * bottom * inverse));
    vec rest = madd(0.5 * a, a, madd(exponent, splat(LOG_2), splat(LOG_ROOT_2PI)));
    vec log = -(pick(wrong, rest, splat(0)) + log_ratio(top * ((hazard - phi) * inverse)));
    vec odds = pick(wrong, (hazard - phi) / phi, phi * (bottom * inverse));
    return (Trial){log, slope, slope * pick(wrong, excess, slope + a), odds};
}
#define STORE_EXCESS fetch_at(i, &place, 8), store(o.curvature + i, mills_excess(magnitude(load(o.eta + i))))
TRIALS(probit, normal_density(magnitude(eta)), STORE_EXCESS)

INLINE vec moderate_density(vec z) {
    vec half = -0.5 * z, product = half * z;
    return moderate_exp(product, fused(half, z, -product)) * INVERSE_ROOT_2PI;
}

INLINE Trial probit_plain(vec z, vec phi, vec excess) {
    mask wrong = z < 0.0;
    vec a = magnitude(z), hazard = a + excess, rest = hazard - phi;
    vec odds = pick(wrong, rest, phi) / pick(wrong, phi, rest), slope = pick(wrong, hazard, odds * hazard);
    return (Trial){.slope = slope, .curvature = slope * pick(wrong, excess, slope + a), .odds = odds};
}
PLAIN_TRIALS(probit, 30, moderate_density(z), STORE_EXCESS)

/* A failure has probability `survival` = exp(-hazard), where hazard = exp(eta). */
INLINE Trial cloglog_trial(vec z, vec y, vec hazard, vec survival) {
    mask success = y == 1.0, rare = hazard < LOG_2 / 2;
    vec shortfall = hazard * exp_remainder(-at_most(hazard, 1)); /* 1 - probability/hazard, if rare */
    vec probability = pick(rare, hazard * (1 - shortfall), 1 - survival);
    vec inverse = 1 / pick(success, probability, survival), ratio = hazard * inverse, slope = ratio * survival;
    vec log = log_given_excess(probability, -survival) + at_most(z + LARGEST_EXPONENT, 0);
    return (Trial){pick(success, log, -hazard), pick(success, slope, hazard),
                   pick(success, slope * pick(rare, shortfall * ratio, ratio - 1), hazard),
                   inverse * pick(success, survival, probability)};
}
TRIALS(cloglog, exponential(at_most(at_least(eta, -LARGEST_EXPONENT), LARGEST_EXPONENT)),
       store(o.curvature + i, exp_negative(-load(o.score + i), splat(0))))
#define BINOMIAL_cloglog cloglog_trials
