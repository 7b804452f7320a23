"""The catalogue: each job, who it runs against, and the ratio it must reach."""

import math
from dataclasses import dataclass, replace

from .jobs import Data, Job
from .ours import DIAGNOSTICS

K, M = 10_000, 1_000_000
WIDE = 60  # regressors

R = ("fastglm", "fixest")
PROBIT = (*R, "statsmodels", "polars_statistics")  # the others have no probit link
PEERS = {
    "ols": ("sklearnex", "numpy", "polars_ds", "fereg", "sklearn", *PROBIT),
    "logit": ("polars_ds", "sklearnex", "sklearn", "fereg", "glum", "rustystats", *PROBIT),
    "probit": PROBIT,
}
INFERENCE = ("fereg", "fixest", "pyfixest", "statsmodels")
POLARS = ("polars_ds", "polars_ols")
SM = ("statsmodels",)

# Hopeless peers: above so many elements (n * p) these are well behind the fastest and would
# take most of the run, so plain fits leave them out. --every-peer puts them back.
HOPELESS_ABOVE = {
    "ols": {
        "statsmodels": M,
        "polars_statistics": M,
        "sklearn": 10 * M,
        "polars_ds": 10 * M,
        "fastglm": M,
        "fixest": M,
    },
    "logit": {
        "statsmodels": M,
        "glum": M,
        "polars_statistics": M,
        "rustystats": M,
        "fixest": M,
        "fastglm": 10 * M,
    },
    "probit": {"polars_statistics": M},
}


@dataclass(frozen=True)
class Bar:
    """fastreg must be `ratio` times as fast as the fastest rival, or take under `seconds`."""

    ratio: float | None = None
    rivals: tuple[str, ...] = ()
    job: Job | None = None  # the rivals' job, where it is not ours; answers are then not compared
    scale: float = 1  # the rivals' time is multiplied by this
    seconds: float | None = None
    hopeless: tuple[str, ...] = ()
    errors: bool = False  # rivals that give no standard errors are charged NumPy's time for them


@dataclass(frozen=True)
class Cell:
    job: Job
    bars: tuple[Bar, ...] = ()
    megabytes: float | None = None  # the most extra memory allowed
    threads: int = 0  # cores for every contestant; 0 is all
    avx2: bool = False

    @property
    def name(self):
        return str(self.job) + f" cores={self.threads}" * bool(self.threads) + " avx2" * self.avx2


def job(model, n, p, task="fit", **options):
    recipe = {name: options.pop(name) for name in Data.__dataclass_fields__ if name in options}
    response = {"ols": "linear", "lpm": "logit"}.get(model, model)
    return Job(Data(n, p, response, **recipe), model, task, **options)


def cell(job, *bars, **settings):
    return Cell(job, bars, **settings)


def field(work, ratio, peers=None):
    """A bar against the peers for a plain fit, less the hopeless ones."""
    size, limits = work.data.size, HOPELESS_ABOVE[work.model]
    peers = peers or PEERS[work.model]
    hopeless = tuple(peer for peer in peers if size > limits.get(peer, size))
    return Bar(ratio, tuple(peer for peer in peers if peer not in hopeless), hopeless=hopeless)


def bars(work, ratio, peers=None):
    """A wide likelihood's errors take longer than its estimates, so it also races peers that must give them."""
    bar = field(work, ratio, peers)
    bar = bar if bar.rivals else Bar(ratio, peers)
    return (bar, replace(bar, errors=True)) if work.model != "ols" and work.data.p > WIDE else (bar,)


def grouped(work, ratio):
    """A bar for least squares by group. polars-ols is ten times behind on thousands of groups."""
    many = work.data.groups > 1000
    return Bar(ratio, POLARS[:1], hopeless=POLARS[1:]) if many else Bar(ratio, POLARS)


def against_self(ratio, other, scale=1):
    return Bar(ratio, ("fastreg",), other, scale)


def plain(work):
    """One ordinary fit of a job's data."""
    return Job(work.data, work.model)


SHAPES = {  # n, p: the ratios for least squares, logit and probit
    (100, 5): (3, 4, 4),
    (K, 10): (2, 5, 10),
    (M, 10): (2, 5, 10),
    (M, 50): (2, 4, 10),
    (10 * K, 300): (2, 2, 2),
}
VARIANTS = ({"columns": "correlated"}, {"layout": "F"}, {"layout": "float32"})


def least_squares():
    works = [
        (job("ols", *shape, **v), ratios[0]) for shape, ratios in SHAPES.items() for v in ({}, *VARIANTS)
    ]
    works += [(job("ols", n, p, columns="correlated"), 2) for n, p in [(1000, 8), (10 * K, 25), (3 * K, 120)]]
    for work, ratio in works:
        yield cell(work, field(work, ratio))
    for n, p, avx2 in (6 * K, 230, False), (6 * K, 230, True), (K, 1000, False):
        yield cell(work := job("ols", n, p), field(work, 2.5), avx2=avx2)
    yield cell(job("ols", M, 10, columns="ill"), Bar(5, SM))
    yield cell(job("ols", M, 10, "predict"), Bar(1, ("numpy",)))
    yield cell(job("ols", 1000, 10, "predict_row", via="dict"), Bar(seconds=20e-6))


def binary():
    for shape, ratios in SHAPES.items():
        for model, ratio in zip(("logit", "probit"), ratios[1:], strict=True):
            yield cell(work := job(model, *shape), *bars(work, ratio))
    for n in (K, M):
        yield cell(work := job("logit", n, 10, columns="correlated"), field(work, 5))
    for model in ("logit", "probit"):
        for n in (K, 10 * K):
            yield cell(job(model, n, 10, "effects"), Bar(10, SM))


def formulas():
    terms = {"via": "pandas", "factor": "terms"}
    yield cell(job("ols", 1000, 3, groups=10, **terms), Bar(2, INFERENCE))
    yield cell(job("ols", M, 3, groups=10, **terms), Bar(2, INFERENCE[:3]))
    # statsmodels would build a 4 GB matrix and take its SVD.
    yield cell(job("ols", M, 3, groups=500, **terms), Bar(2, INFERENCE[:3]), megabytes=100)
    for via in ("pandas", "polars"):
        yield cell(job("ols", 100, 5, via=via), Bar(seconds=200e-6))
        yield cell(work := job("ols", M, 10, via=via), against_self(1 / 1.2, plain(work)))


def inference():
    yield cell(job("ols", M, 10, vcov="HC3"), Bar(4, ("polars_ds", "fereg", "pyfixest", *SM)))
    clustered = job("ols", M, 10, groups=25_000, vcov="cluster")
    yield cell(clustered, Bar(2, INFERENCE))
    yield cell(replace(clustered, factor="absorb"), Bar(2, INFERENCE[:3]))
    yield cell(work := job("ols", M, 10, "chow", groups=2), against_self(1 / 2, plain(work)))
    yield cell(work := job("ols", M, 5, "break_test"), against_self(1 / 50, plain(work)))


def many_fits():
    yield cell(work := job("ols", M, 5, "groups", groups=20_000), grouped(work, 8), Bar(1, ("numpy",)))
    yield cell(job("logit", M, 5, "groups", groups=2000), Bar(5, ("polars_ds",)), Bar(1, ("numpy",)))
    yield cell(job("ols", M, 5, "rolling", window=250), Bar(3, POLARS))
    yield cell(job("ols", 1000, 10, "responses", responses=K), Bar(2, ("numpy",)))
    # 1e8 rows are ten passes over 1e7, which no cache holds.
    large = job("ols", 10 * M, 10)
    yield cell(large, megabytes=16)
    for task in ("accumulate", "stream"):
        yield cell(replace(large, task=task, passes=10), against_self(1 / 1.5, large, 10), megabytes=16)
    yield cell(job("logit", 10 * M, 10), megabytes=32)


def families():
    peers = {
        "poisson": ("sklearn", "polars_ds", "fereg", "glum", "rustystats", "statsmodels", *R),
        "gamma": ("sklearn", "glum", "rustystats", "statsmodels", *R),
        "tweedie": ("sklearn", "glum", "rustystats", "statsmodels", *R),
        "cloglog": ("glum", "statsmodels", *R),
        "negbin": ("statsmodels", "fastglm", "rustystats", "fixest"),
    }
    for model, rivals in peers.items():
        ratios = (4, 10, 10, 5) if model == "negbin" else (4, 8, 8, 4)
        for (n, p), ratio in zip([(100, 5), (K, 10), (M, 10), (M, 50)], ratios, strict=True):
            # On a million rows, only the peers that lead on 1e4 are worth the wait.
            count = len(rivals) if n < M else 3 if model == "poisson" else 1
            bar = Bar(ratio, rivals[:count], hopeless=rivals[count:])
            yield cell(job(model, n, p), bar, megabytes=8 if n == M else None)


def choices():
    for model in "mlogit", "ologit", "oprobit":
        rivals = ("sklearn", "statsmodels") if model == "mlogit" else ("ordinal", "statsmodels")
        ratios = (4, 4, 4, 2) if model == "mlogit" else (4, 10, 10, 5)
        for (n, p), ratio in zip([(100, 5), (K, 10), (M, 10), (M, 50)], ratios, strict=True):
            count = len(rivals) if n < M else 1
            bar = Bar(ratio, rivals[:count], hopeless=rivals[count:])
            yield cell(job(model, n, p), bar, megabytes=16 if n == M else None)


def windows_and_loops():
    for p in 1, 3:
        gaps = job("ols", M, p, "betas_gaps", groups=400, quirk="sorted")
        yield cell(gaps, Bar(10, POLARS))
        yield cell(replace(gaps, task="betas_span"), Bar(10, POLARS))
        yield cell(replace(gaps, task="betas_halflife"), Bar(10, POLARS[1:]))
    for groups in 10, 100, 2000:
        yield cell(job("ols", M, 5, "groups", groups=groups), Bar(4, POLARS[:1]))
    for n, groups, task, ratio in (M, 2000, "clustered", 5), (2 * K, 400, "nested", 1):
        loop = job("ols", n, 5, f"{task}_loop", groups=groups)
        yield cell(replace(loop, task=f"{task}_batch"), against_self(ratio, loop))


def clusters_and_breaks():
    yield cell(job("ols", 2 * K, 10, "CR2", groups=50), Bar(50, ("estimatr",)))
    for via in "array", "pandas":
        yield cell(
            job("ols", M, 10, "CR2", groups=50, via=via), against_self(1 / 10, job("ols", M, 10, via=via))
        )
        yield cell(job("ols", M, 10, "CR3", groups=50, via=via), Bar(5, ("fereg",)))
    weighted = job("ols", M, 10, "CR2", groups=50, quirk="weights")
    yield cell(weighted, against_self(1 / 10, replace(weighted, task="fit")))
    yield cell(job("ols", M, 10, "bootstrap", groups=50), Bar(10, ("wildboottest",)))
    yield cell(job("ols", 1000, 1, "breaks"), Bar(200, ("strucchange",)))
    yield cell(job("ols", 5 * K, 1, "breaks"), against_self(1 / 125, job("ols", 5000, 1, "breaks")))
    for large, small in (
        (job("ols", 10 * K, 2, "robust_break_test", vcov="HAC"), Data(K, 2)),
        (job("ols", 10 * K, 2, "robust_chow", groups=2000), Data(K, 2, groups=200)),
        (job("ols", 6 * K, 2, "white_of_factor", groups=60), Data(6000, 2, groups=6)),
    ):
        yield cell(large, against_self(1 / 15, replace(large, data=small)))


def scans():
    for layout in ("C", "F"):
        linear = job("ols", 5 * K, 10, "scan", candidates=K, layout=layout)
        yield cell(linear, Bar(4, ("plink2",)), Bar(1, ("numpy",)), megabytes=32)
        yield cell(replace(linear, data=replace(linear.data, quirk="gaps")), against_self(1 / 2, linear))
        yield cell(job("logit", 2 * K, 10, "scan", candidates=2000, layout=layout), Bar(4, ("plink2",)))
    yield cell(job("logit", 2 * K, 10, "scan", candidates=2000, quirk="gaps"), Bar(4, ("plink2",)))
    yield cell(job("ols", 5 * K, 10, "scan", candidates=2000, layout="float32"), Bar(1, ("numpy",)))
    yield cell(job("ols", 500, 3, "scan", candidates=10 * K), Bar(1, ("numpy",)))


def _lasso(
    response, n, p, ratio, task="fit", relevant=20, megabytes=None, model="lasso", via="array", **recipe
):
    """scikit-learn has a path only for least squares. Of the others, only glmnet takes given folds."""
    peers = ("sklearn",) * (response == "linear" or task == "single") + ("glmnet",)
    peers += ("adelie",) * (task != "cv") + ("glum", "skglm") * (task == "fit" and model == "lasso")
    behind = {"glum", "skglm", "sklearn" if p > n >= 1000 else ""}  # by several times
    rivals = tuple(peer for peer in peers if peer not in behind)
    bar = Bar(ratio, rivals, hopeless=tuple(peer for peer in peers if peer in behind))
    work = Job(Data(n, p, response, relevant=relevant, **recipe), model, task, via)
    return cell(work, bar, megabytes=megabytes)


def penalties():
    yield _lasso("linear", M, 100, 3, megabytes=32)
    yield _lasso("linear", M, 100, 10, "cv", megabytes=64)
    yield _lasso("linear", 1000, 2 * K, 2)
    yield _lasso("logit", 10 * K, 100, 3, megabytes=16)
    yield _lasso("poisson", 10 * K, 100, 3)
    yield _lasso("logit", 10 * K, K, 2, relevant=500, layout="sparse")


def more_penalties():
    for recipe in ({"columns": "correlated"}, {"layout": "F"}):
        yield _lasso("linear", M, 100, 10, "cv", **recipe)
        yield _lasso("linear", 1000, 2 * K, 2, **recipe)
        yield _lasso("logit", 10 * K, 100, 3, **recipe)
    for response in ("linear", "logit"):
        yield _lasso(response, 500, 30, 2, "cv")
        for n, p in (1000, 12), (500, 30), (5000, 50), (100, 2500):
            yield _lasso(response, n, p, 2)
        yield _lasso(response, 100, 2500, 2, model="ridge")
        for model in ("lasso", "ridge"):
            for n, p in (500, 30), (5000, 50), (100, 2500):
                yield _lasso(response, n, p, 2, "single", model=model)
            yield _lasso(response, 120, 7, 2, "single", model=model, via="sklearn")


SIZES = (120, 12_000, M)


def surveyed(work, **settings):
    """A fit against every peer that can do it, R's included."""
    if work.data.quirk == "missing":
        peers = ("numpy",) * (work.model == "ols") + ("polars_ds", "fereg", "fixest", "statsmodels")
    elif work.data.quirk == "weights":
        weighted = {
            "ols": ("numpy", "polars_ds", "fereg", "sklearn"),
            "logit": ("sklearn", "fereg", "glum"),
            "probit": (),
        }
        peers = (*weighted[work.model], *R, *SM)
    elif work.data.columns == "ill":
        peers = ("statsmodels",)  # peers that solve the normal equations lose every digit
    else:
        peers = tuple(peer for peer in PEERS[work.model] if work.via != "dask" or peer not in R)
    return cell(work, *bars(work, 2, peers), **settings)


def interfaces():
    for n in SIZES:
        for model in ("ols", "logit", "probit"):
            for via in ("array", "frame", "pandas", "polars", "pyarrow", "dict", "sklearn", "capi"):
                yield surveyed(job(model, n, 7, via=via))
        for layout in ("F", "float32", "int32"):
            yield surveyed(job("ols", n, 7, layout=layout))
            yield surveyed(job("logit", min(n, 20 * K), 7, layout=layout))
        yield cell(job("lpm", n, 7), Bar(2, SM))
        for via in ("pandas", "polars", "pyarrow"):
            terms = job("ols", n, 3, groups=7, via=via, factor="terms")
            yield cell(terms, Bar(2, ("fereg", "fixest", *SM * (n < M))))
        yield cell(
            job("logit", n, 3, groups=7, via="pandas", factor="terms"),
            Bar(2, ("fereg", "fixest", *SM * (n < M))),
        )
    yield from (surveyed(job(model, M, 7, via="dask")) for model in ("ols", "logit"))


WIDTHS = [(M, 1), (M, 3), (30 * K, 17), (20 * K, 33), (10 * K, 67), (5 * K, 129), (2 * K, 511), (12_000, 900)]


def awkward_data():
    for model in ("ols", "logit"):
        # Tuning the iterative peers takes many fits, so logit gets fewer rows.
        widths = WIDTHS if model == "ols" else [(max(n // 5, 10 * p), p) for n, p in WIDTHS]
        yield from (surveyed(job(model, n, p)) for n, p in [(120, 1), (150, 13), (2000, 37), *widths])
        for n in SIZES:
            yield surveyed(job(model, n, 7, quirk="weights"))
            for via in "array", "pandas":
                gaps = surveyed(job(model, n, 7, quirk="missing", via=via))
                clean = against_self(1 / 1.3, job(model, n, 7, via=via))
                yield replace(gaps, bars=(*gaps.bars, clean))
            yield surveyed(job(model, n, 7 if model == "ols" else 5, columns="ill"))
    for n in SIZES[1:]:
        yield from (surveyed(job("logit", n, 7, quirk=quirk)) for quirk in ("rare", "sorted"))
    yield surveyed(job("probit", 20 * K, 7, quirk="rare"))
    yield surveyed(job("ols", 526, 5, columns="wage1"))
    yield surveyed(job("ols", 29_501, 3, columns="census2000"))
    yield surveyed(job("probit", 753, 7, columns="mroz"))
    yield surveyed(job("logit", 9275, 7, columns="401ksubs"))


def features():
    for n in SIZES:
        groups = max(n // 40, 10)
        for vcov in ("HC0", "HC1", "HC2", "HC3"):
            yield cell(
                job("ols", n, 7, vcov=vcov),
                Bar(2, ("polars_ds", *("fereg",) * (vcov != "HC0"), *SM * (n < M))),
            )
        yield cell(job("ols", n, 7, vcov="HAC"), Bar(2, SM))
        skewed = job("ols", n, 7, groups=groups, quirk="skewed", vcov="cluster")
        for work in (skewed, replace(skewed, vcov="twoway"), replace(skewed, factor="absorb")):
            yield cell(work, Bar(2, ("fereg", "fixest")))
        yield cell(job("logit", n, 7, groups=groups, vcov="cluster"), Bar(2, ("fereg", "fixest", *SM)))
        tasks = ("predict", "intervals", "resid", "influence", "summary", "tidy", "durbin_watson", "vif")
        for task in (*tasks, *DIAGNOSTICS):
            rows = min(n, 20 * K) if task in ("white", "vif") else n  # statsmodels needs many seconds on more
            yield cell(job("ols", rows, 4, task), Bar(2, SM))
        for task in ("predict", "effects", "effects_at_mean"):
            yield cell(job("logit", n, 4, task), Bar(2, SM))
        for task in ("anova", "predict"):
            yield cell(
                job("ols", min(n, 20 * K), 3, task, groups=7, via="pandas", factor="terms"), Bar(2, SM)
            )
        # No peer has these, so they are only timed.
        yield cell(job("ols", n, 7, "chow", groups=3))
        yield cell(job("ols", n, 3, "break_test"))
        yield cell(job("logit", n, 7, "firth"))
        yield cell(job("probit", n, 3, "effects", groups=7, via="polars", factor="terms"))
    # These do not depend on the rows.
    yield from (cell(job("ols", 120, 7, task), Bar(2, SM)) for task in ("t_test", "f_test", "save_load"))
    yield from (cell(job("logit", 120, 7, task)) for task in ("lr_test", "compare", "pickle"))


def other_models():
    for n in SIZES:
        rows, periods = min(n, 10 * K), max(n // 400, 6)
        yield cell(job("poisson", n, 7, via="pandas"), Bar(2, ("polars_ds", "sklearn", "fereg")))
        yield cell(job("gamma", n, 7, via="polars"), Bar(2, ("sklearn", *("rustystats", "glum") * (n < M))))
        yield cell(job("mlogit", rows, 7, via="pandas"), Bar(2, ("sklearn",)))
        yield cell(job("ologit", rows, 7, via="pandas"), Bar(2, ("ordinal",)))
        yield cell(job("ols", n, 4, "two_stage"), Bar(2, ("fereg", *("linearmodels",) * (n < M))))
        yield cell(job("ols", n, 4, "driscoll_kraay", groups=periods), Bar(2, ("fereg",)))
        rivals = ("polars_ds", *("linearmodels",) * (n < M))
        yield cell(job("ols", n, 4, "fama_macbeth", groups=periods), Bar(2, rivals))
        yield cell(job("ols", rows, 1, "anova3", groups=4), Bar(2, ("car",)))
        yield cell(job("ols", rows, 1, "pairwise", groups=4), Bar(2, ("emmeans",)))
    for n in SIZES[:2]:
        yield cell(job("logit", n, 7, "profile"), Bar(2, ("logistf",)))
        for task, rival in ("CR2", "estimatr"), ("CR3", "fereg"), ("bootstrap", "wildboottest"):
            yield cell(job("ols", n, 4, task, groups=20, via="pandas"), Bar(2, (rival,)))
        yield cell(job("ols", n, 3, "scan", candidates=200), Bar(2, ("numpy",)))


def batches():
    for n in SIZES:
        for quirk in ("", "skewed", "sorted"):
            yield cell(work := job("ols", n, 3, "groups", groups=n // 40, quirk=quirk), grouped(work, 2))
        yield cell(work := job("ols", n, 3, "groups", groups=n // 40, via="polars"), grouped(work, 2))
        yield cell(job("ols", n, 3, "stack", groups=n // 40), Bar(2, ("numpy",)))
        yield cell(job("logit", n, 3, "groups", groups=max(n // 400, 2)), Bar(2, ("polars_ds",)))
        yield cell(job("probit", n, 3, "groups", groups=max(n // 400, 2)))
        yield cell(job("ols", n, 3, "rolling", window=37), Bar(2, POLARS))
        yield cell(job("ols", n, 3, "expanding"), Bar(2, ("polars_ds",)))
        yield cell(job("ols", n, 7, "responses", responses=13), Bar(2, ("numpy",)))
    for task in ("accumulate", "stream"):
        yield cell(work := job("ols", 3 * M, 7, task), against_self(1 / 1.5, plain(work)))
    yield from (cell(job(model, 3 * M, 7, "stream")) for model in ("logit", "probit"))


def limits():
    for n, p in [(20 * M, 1), (8 * M, 3), (3 * M, 10), (M, 33), (30 * K, 100), (8 * K, 301), (3 * K, 1000)]:
        yield cell(job("ols", n, p, columns="correlated"), Bar(1 / 2, ("machine",)))
    for model in ("logit", "probit"):
        for n, p in [(3 * M, 10), (M, 33), (10 * K, 300)]:
            work = job(model, n, p, columns="correlated")
            yield cell(work, against_self(1 / (2.2 if p > WIDE else 4.5), replace(work, model="ols")))
    for work in (job("ols", M, 33), job("ols", 10 * K, 200), job("logit", M, 13), job("probit", M, 13)):
        yield cell(replace(work, threads=2), against_self(1.7, replace(work, threads=1)))


def growth():
    def grown(work, scale, **smaller):
        window = smaller.pop("window", work.window)
        small = replace(work, data=replace(work.data, **smaller), window=window)
        return cell(work, against_self(1 / 2, small, scale))  # the half allows for leaving the cache

    n, tenth = 4 * M, 40 * K
    for model, task in [("ols", "fit"), ("logit", "fit"), ("ols", "break_test"), ("ols", "influence")]:
        yield grown(job(model, n, 6, task), 10, n=tenth)
    yield grown(job("ols", n, 6, "groups", groups=n // 50), 10, n=tenth, groups=tenth // 50)
    yield grown(job("ols", M, 6, groups=10 * K, vcov="cluster"), 1, groups=K)
    yield grown(job("ols", M, 6, groups=10 * K, factor="absorb"), 1, groups=K)
    yield grown(job("ols", M, 6, groups=300, factor="terms", via="pandas"), 1, groups=30)
    yield grown(job("ols", M, 6, "rolling", window=2500), 1, window=250)


def other_machines():
    for model in ("ols", "logit"):
        yield from (surveyed(job(model, n, p), threads=1) for n, p in [(12_000, 7), (M, 7), (10 * K, 67)])
    yield surveyed(job("probit", 12_000, 7), threads=1)
    for shape in SHAPES:
        for model in ("ols", "logit", "probit") if shape[0] <= K else ("ols", "logit"):
            yield cell(work := job(model, *shape), *bars(work, 2), avx2=True)


def _panel(n, panel, ratio, model="ols", factor="absorb", quirk="sorted"):
    work = Job(Data(n, 2, quirk=quirk, panel=panel), model, via="pandas", vcov="cluster", factor=factor)
    # Alternating projections take many seconds where the firms are weakly connected.
    slow = ("fixest", "pyfixest") if n > M or panel in ("ring", "moves1", "moves10") else ()
    able = ("fereg", "fixest") if factor == "slopes" else ("fereg", "fixest", "pyfixest")
    rivals = tuple(name for name in able if name not in slow)
    return cell(work, Bar(ratio, rivals, hopeless=slow), megabytes=math.ceil(48e-6 * n))


def fixed_effects():
    yield _panel(1000, "years", 5)
    for model in "ols", "iv":
        yield from (_panel(M, "years", 3, model, quirk=quirk) for quirk in ("sorted", ""))
    yield from (_panel(M, panel, 2) for panel in ("random", "ring", "moves1", "moves10"))
    yield _panel(336_776, "flights", 2, quirk="")
    yield _panel(M, "years", 2, factor="slopes")


def absorbed_families():
    for model, ratio in ("poisson", 2), ("logit", 3):
        for panel in ("years", "random", "moves10"):
            work = Job(Data(M, 2, model, panel=panel), model, via="pandas", vcov="cluster", factor="absorb")
            # Where the firms are weakly connected, the other two take many seconds.
            slow = ("fixest", "pyfixest") if panel == "moves10" else ("pyfixest",)
            rivals = tuple(name for name in ("fereg", "fixest") if name not in slow)
            yield cell(work, Bar(ratio, rivals, hopeless=slow))


def more_panels():
    yield from (_panel(n, "years", 2, "iv") for n in (120, 1000))
    for n, panel in (
        (5000, "gravity"),
        (25 * K, "gravity"),
        (5 * K, "random"),
        (5 * K, "moves10"),
        (5000, "moves1"),
    ):
        yield replace(_panel(n, panel, 2), megabytes=None)
    shapes = [("poisson", "gravity", n) for n in (5000, 25 * K)]
    shapes += [(model, "years", n) for model in ("poisson", "logit") for n in (1000, 5 * K)]
    for model, panel, n in shapes:
        work = Job(Data(n, 2, model, panel=panel), model, via="pandas", vcov="cluster", factor="absorb")
        yield cell(work, Bar(2, ("fereg", "fixest"), hopeless=("pyfixest",)))


def larger_panels():
    for model in "ols", "iv":
        yield from (_panel(10 * M, "years", 3, model, quirk=quirk) for quirk in ("sorted", ""))
    yield from (_panel(10 * M, panel, 2) for panel in ("random", "ring", "moves10"))


def _suite(*sections):
    return [cell for section in sections for cell in section()]


SUITES = {
    "headline": _suite(
        least_squares,
        binary,
        families,
        choices,
        formulas,
        inference,
        fixed_effects,
        absorbed_families,
        many_fits,
        windows_and_loops,
        clusters_and_breaks,
        scans,
        penalties,
    ),
    "survey": _suite(
        interfaces,
        awkward_data,
        features,
        other_models,
        batches,
        limits,
        growth,
        other_machines,
        more_penalties,
        more_panels,
        larger_panels,
    ),
}
SUITES["all"] = SUITES["headline"] + SUITES["survey"]
