"""Rolling betas by stock, and batches against the Python loop that they replace."""

from functools import partial

import numpy as np

from .jobs import Call

WINDOW, SPAN, HALFLIFE = 250, "365D", 60
BETAS = ("betas_gaps", "betas_span", "betas_halflife")
LOOPS = ("clustered_batch", "clustered_loop", "nested_batch", "nested_loop")
TASKS = BETAS + LOOPS


def _returns(s):
    """Stock after stock, on business days, with 1% of the returns missing."""
    import polars as pl

    y = np.where(np.random.default_rng(0).random(len(s.y)) < 0.01, np.nan, s.y)
    day = np.busday_offset("2000-01-03", np.arange(len(y)) - np.searchsorted(s.g, s.g))
    return pl.DataFrame(s.dict | {"y": y, "day": day}, nan_to_null=True)


def fastreg(job, s):
    import fastreg as fr

    if job.task in BETAS:
        options = {
            "betas_gaps": {"window": WINDOW},
            "betas_span": {"window": SPAN, "time": "day"},
            "betas_halflife": {"halflife": HALFLIFE},
        }[job.task]
        run = partial(fr.batch.rolling, job.formula(), _returns(s), by="g", **options)
        yield Call("", run, lambda result: (result.params[-20:], None))
    elif job.task == "clustered_batch":
        yield Call("", lambda: fr.batch.ols(s.X, s.y, by=s.g, cluster=s.h).bse, lambda bse: (bse, None))
    elif job.task == "clustered_loop":  # The groups are cut beforehand, which the batch must do itself.
        groups = np.split(np.argsort(s.g, kind="stable"), np.bincount(s.g).cumsum()[:-1])
        parts = [(s.X[rows], s.y[rows], s.h[rows]) for rows in groups]
        yield Call("", lambda: [fr.ols(X, y, cluster=h).bse for X, y, h in parts], lambda bse: (bse, None))
    else:
        frame, formula = s.pandas.assign(plant=3 * s.g + s.h % 3), f"{job.formula()} + C(plant)"
        if job.task == "nested_batch":
            yield Call("", lambda: (fr.batch.ols(formula, frame, by="g").bse["x1"], None))
        else:
            yield Call(
                "", lambda: ([fr.ols(formula, rows).bse["x1"] for _, rows in frame.groupby("g")], None)
            )


def _by_stock(label, job, s, expression, coefficients):
    """No peer has spans, so they roll 250 rows; and a half-life of theirs does not age over gaps. There the
    answers are others than ours, and are not compared."""

    def read(result):
        last = [np.roll(coefficients(row), 1) for row in result["b"].tail(20)]
        return last if job.task == "betas_gaps" else None, None

    return Call(label, partial(_returns(s).select, expression.over("g").alias("b")), read)


def polars_ds(job, s):
    import polars_ds as pds

    options = {"window_size": WINDOW, "min_valid_rows": WINDOW // 2, "null_policy": "skip"}
    rolling = pds.rolling_lin_reg(*s.names, target="y", add_bias=True, **options)
    yield _by_stock("rolling_lin_reg", job, s, rolling, lambda row: row["coeffs"])


def polars_ols(job, s):
    import polars as pl
    import polars_ols  # noqa: F401 (registers the namespace)

    target, common = pl.col("y").least_squares, {"add_intercept": True, "mode": "coefficients"}
    if job.task == "betas_halflife":
        label, expression = "rls", target.rls(*s.names, half_life=float(HALFLIFE), **common)
    else:
        options = {"window_size": WINDOW, "min_periods": WINDOW // 2, "null_policy": "drop_window"}
        label, expression = "rolling_ols", target.rolling_ols(*s.names, **options, **common)
    yield _by_stock(label, job, s, expression, lambda row: list(row.values()))
