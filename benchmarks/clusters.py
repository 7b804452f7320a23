"""Inference with few clusters, several breaks, and tests whose size grows with the number of groups."""

import numpy as np

from .jobs import Call

DRAWS, BREAKS = 9999, 5
TASKS = ("CR2", "CR3", "bootstrap", "breaks", "robust_break_test", "robust_chow", "white_of_factor")


def fastreg(job, s):
    import fastreg as fr

    data = (s.X, s.y) if job.via == "array" else (job.formula(), getattr(s, job.via))
    options = {"weights": s.w, "threads": job.threads or None}

    def errors():
        fit = fr.ols(*data, cluster=s.g, vcov=job.task, **options)
        return fit.params, fit.bse, fit.pvalues

    def bootstrap():
        fit = fr.ols(*data, cluster=s.g, **options)
        return fit.wild_bootstrap(np.eye(job.data.p + 1)[1], DRAWS, seed=0)

    if job.task in ("CR2", "CR3"):
        yield Call("", errors, lambda found: found[:2])
    elif job.task == "bootstrap":
        yield Call("", bootstrap, _statistic)
    elif job.task == "breaks":
        yield Call("", lambda: fr.breaks(*data, breaks=BREAKS, **options), lambda found: (found.at, None))
    elif job.task == "robust_break_test":
        yield Call("", lambda: fr.break_test(*data, vcov=job.vcov, **options), _statistic)
    elif job.task == "robust_chow":
        yield Call("", lambda: fr.chow(*data, by=s.g, vcov="HC1", **options), _statistic)
    else:
        columns = s.dict
        yield Call("", lambda: fr.diagnostics.white(fr.ols(f"{job.formula()} + C(g)", columns)), _statistic)


def _statistic(test):
    return [test.statistic], None


def fereg(job, s):
    import fereg

    def read(fit):
        # It has the small-sample factor of ordinary clustered errors.
        groups, (n, p) = job.data.groups, s.X.shape
        return fit.coef(), fit.se() * (groups - 1) / groups * np.sqrt((n - p - 1) / (n - 1))

    frame = s.pandas
    yield Call("CRV3", lambda: fereg.feols(job.formula(), frame, vcov={"CRV3": "g"}, lean=True), read)


def wildboottest(job, s):
    from wildboottest.wildboottest import WildboottestCL

    def run(parallel):
        """The steps of its `wildboottest`, without the statsmodels fit."""
        test = WildboottestCL(s.X1, s.y, s.g, np.eye(job.data.p + 1)[1], DRAWS, seed=1, parallel=parallel)
        test.get_scores(bootstrap_type="11", impose_null=True)
        test.get_weights(weights_type="rademacher")
        for step in test.get_numer, test.get_denom, test.get_tboot, test.get_vcov, test.get_tstat:
            step()
        test.get_pvalue(pval_type="two-tailed")
        return np.ravel(test.t_stat), None

    yield Call("", lambda: run(True))
