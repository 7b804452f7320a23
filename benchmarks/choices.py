"""Multinomial and ordered models of five classes: their data, fastreg's side and the Python peers'."""

from functools import partial

import numpy as np

from .jobs import CHOICES, Call


def is_plain_fit(job):
    return job.model in CHOICES


def fastreg(job, s):
    import fastreg as fr

    model, formula = getattr(fr, job.model), job.formula()
    arguments = (s.X, s.y) if job.via == "array" else (formula, getattr(s, job.via))

    def run():
        fit = model(*arguments, vcov=job.vcov or None, threads=job.threads or None)
        return fit.params, fit.bse

    yield Call("", run)


def sklearn(job, s):
    from sklearn import linear_model, set_config

    set_config(assume_finite=True, skip_parameter_validation=True)

    def run(solver, tol):
        return linear_model.LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=1000).fit(s.X, s.y)

    def read(model):
        equations = np.column_stack([model.intercept_, model.coef_])
        return (equations[1:] - equations[0]).ravel(), None

    yield Call("lbfgs", partial(run, "lbfgs"), read, tol=1e-4)
    yield Call("newton-cholesky", partial(run, "newton-cholesky"), read, tol=1e-3)


def statsmodels(job, s):
    import statsmodels.api as sm
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    if job.model == "mlogit":
        model = partial(sm.MNLogit, s.y, s.X1, hasconst=True, check_rank=False)
        yield Call(
            "newton", lambda tol: model().fit(tol=tol, disp=0), lambda fit: (fit.params.T, None), tol=1e-2
        )
        return

    def run(tol):
        model = OrderedModel(s.y, s.X, distr=job.model[1:])
        return model.fit(method="bfgs", gtol=tol, maxiter=1000, disp=0, skip_hessian=True)

    def read(fit):
        cuts = fit.model.transform_threshold_params(fit.params)[1:-1]
        return np.append(fit.params[: s.X.shape[1]], cuts), None

    yield Call("bfgs", run, read, tol=3e-5)
