"""Every keyword of the functions and methods that take a fit has an effect. A new one fails until it has a case."""

import inspect
import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import fastreg as fr

rng = np.random.default_rng(1)
N = 120
D = pd.DataFrame({name: rng.normal(size=N) for name in ("x", "v", "z", "p")})
D = D.assign(y=D.x * D.v + D.x + rng.normal(size=N), k=rng.poisson(3, N), w=rng.uniform(1, 2, N), p=D.p + D.z)
D = D.assign(a=rng.choice(list("pqr"), N), b=rng.choice(list("uv"), N), c=rng.integers(1, 4, N))
D = D.assign(t=np.arange(N) // 12, g=np.arange(N) % 12, shuffled=rng.permutation(N), treated=np.arange(N) % 2)

OLS, WITHIN = fr.ols("y ~ x*v + a*b + a:x", D), fr.ols("y ~ x | g + t", D)
POISSON, CLUSTERED = fr.poisson("k ~ x + a*b", D), fr.ols("y ~ v", D, cluster="g")
OFFSET, EXPOSED = fr.poisson("k ~ x", D, offset="w"), fr.poisson("k ~ x", D, exposure="w")
EVENTS = fr.ols("y ~ i(t, treated, ref=4) + i(t, x, ref=4) | g + t", D)
LASSO, WINDOWS = fr.lasso("y ~ x + v + z", D, cv=3), fr.batch.rolling("y ~ x + v", D, window=30)
SCAN = fr.batch.scan(D[["x"]].to_numpy(), D[["y", "z"]].to_numpy(), candidates=rng.normal(size=(N, 20)))
BREAK, BREAKS = fr.break_test("y ~ x", D), fr.breaks("y ~ x", D, breaks=1)
ALPHA = {"alpha": 0.5}

# The function, the arguments of a first call, and for each keyword another value than it has there.
CASES = [
    (
        fr.compare,
        {"fits": [OLS]},
        {"labels": ["one"], "stars": True, "stats": ["aic"], "keep": ["x"], "drop": ["x"]},
    ),
    (fr.compare, {"fits": [OLS]}, {"rename": {"x": "X"}, "rows": {"r": [1]}, "title": "T", "notes": ["n"]}),
    (fr.design_matrix, {"formula": "~ x", "data": D.assign(x=D.x.shift())}, {"missing": "raise"}),
    (
        fr.design_matrix,
        {"formula": "~ lag(x)", "data": D, "unit": "g", "time": "t"},
        {"unit": None, "time": "shuffled"},
    ),
    (fr.diagnostics.breusch_godfrey, {"fit": OLS}, {"order": 2}),
    (fr.diagnostics.breusch_pagan, {"fit": OLS}, {"studentize": False}),
    (fr.diagnostics.durbin_watson, {"fit": OLS}, {"alternative": "less"}),
    (fr.diagnostics.reset, {"fit": OLS}, {"power": 2}),
    (fr.plot.break_path, {"test": BREAK}, ALPHA),
    (fr.plot.regimes, {"found": BREAKS}, ALPHA),
    (
        fr.plot.coefficients,
        {"fits": OLS},
        {"terms": ["x"], "keep": ["x"], "drop": ["x"], "rename": {"x": "X"}, **ALPHA},
    ),
    (fr.plot.curve, {"fits": OLS, "x": "x"}, {"by": "a", "at": {"v": 2}, "interval": None, **ALPHA}),
    (fr.plot.effect, {"fit": OLS, "variable": "x"}, {"along": "v", "by": "a", **ALPHA}),
    (
        fr.plot.event_study,
        {"fits": EVENTS, "term": EVENTS.spec.terms[0].name},
        {"term": EVENTS.spec.terms[1].name, **ALPHA},
    ),
    (fr.plot.interaction, {"fit": POISSON, "x": "a"}, {"by": "b", "at": {"x": 2}, "response": True, **ALPHA}),
    (fr.plot.manhattan, {"scan": SCAN, "response": 0}, {"chromosome": np.arange(20) // 10, "response": 1}),
    (fr.plot.manhattan, {"scan": SCAN, "response": 0}, {"position": np.arange(20) ** 2, "threshold": 0.3}),
    (fr.plot.qq, {"scan": SCAN, "response": 0}, {"response": 1, **ALPHA}),
    (fr.plot.path, {"fit": LASSO}, {"terms": ["x"]}),
    (fr.plot.cv_error, {"fit": LASSO}, {}),
    (fr.plot.rolling, {"result": WINDOWS}, {"terms": ["x"], "time": np.arange(N) * 2, **ALPHA}),
    (OLS.anova, {}, {"type": 1}),
    *((method, {}, ALPHA) for method in (OLS.conf_int, OLS.scale_conf_int, OLS.summary, OLS.tidy)),
    *(
        (test, {"hypothesis": [0, 1]}, {"q": 1})
        for test in (CLUSTERED.t_test, CLUSTERED.f_test, CLUSTERED.wald_test)
    ),
    (WITHIN.fixed_effects, {"name": "g"}, {"name": "t"}),
    (POISSON.marginal_effects, {}, {"at": "mean", "by": "a", "variables": ["x"], "slope": "eydx", **ALPHA}),
    (POISSON.marginal_means, {"factors": "a"}, {"at": {"x": 2}, "response": True, **ALPHA}),
    (OLS.pairwise, {"factors": "a"}, {"adjust": "holm", "by": "b", "at": {"x": 2}, **ALPHA}),
    (
        OLS.predict,
        {"interval": "prediction"},
        {"new": D[:3], "interval": "confidence", "weights": 2.0, **ALPHA},
    ),
    (OLS.predict, {"new": D.assign(a="other"), "unseen": "nan"}, {"unseen": "raise"}),
    (OLS.predict, {"new": D}, {"threads": 0}),
    (WITHIN.predict, {"new": D}, {"absorb": {"g": 0}}),
    (OFFSET.predict, {"new": D}, {"linear": True, "offset": D.x}),
    (EXPOSED.predict, {"new": D}, {"exposure": D.c}),
    (
        CLUSTERED.wild_bootstrap,
        {"hypothesis": "v = 0", "seed": 0, "draws": 999},
        {"draws": 99, "seed": 1, "weights": "webb"},
    ),
    (OLS.with_vcov, {}, {"vcov": "HC3", "cluster": "g"}),
    (OLS.with_vcov, {"vcov": "HAC"}, {"lags": 1, "time": "shuffled"}),
    (OLS.with_vcov, {"vcov": "HAC", "unit": "g", "time": "t"}, {"unit": (D.g + D.t) % 12}),
]
# What `load` must be given again, beside the rows.
LOADS = {
    **{
        key: lambda key=key: fr.poisson("k ~ x", D, **{key: D.c.to_numpy()})
        for key in ("weights", "counts", "offset", "exposure")
    },
    "absorb": lambda: fr.ols("k ~ x", D, absorb=D.c.to_numpy()),
}


def shown(result):
    if hasattr(result, "figure"):
        result.figure.canvas.draw()
        return bytes(result.figure.canvas.buffer_rgba())
    return result.to_text(digits=10) if hasattr(result, "to_text") else repr(result)


def optional(function):
    return {name for name, p in inspect.signature(function).parameters.items() if p.default is not p.empty}


def test_every_keyword_has_a_case():
    covered = {(function.__qualname__, key) for function, _, others in CASES for key in others}
    covered |= {("load", key) for key in (*LOADS, "data", "cluster", "endog", "instruments")}
    functions = [fr.compare, fr.design_matrix, fr.load, fr.anova, fr.lr_test]
    functions += [getattr(module, name) for module in (fr.plot, fr.diagnostics) for name in module.__all__]
    functions += [
        method for name, method in inspect.getmembers(fr.LinearFit, inspect.isfunction) if name[0] != "_"
    ]
    assert {(f.__qualname__, key) for f in functions for key in optional(f) - {"ax"}} <= covered


@pytest.mark.parametrize(
    ("function", "arguments", "keyword", "value"),
    [
        pytest.param(f, given, *other, id=f"{f.__name__}-{other[0]}")
        for f, given, others in CASES
        for other in others.items()
    ],
)
def test_a_keyword_changes_the_result_or_refuses_the_call(function, arguments, keyword, value):
    first = shown(function(**arguments))
    if (keyword, str(value)) in [
        ("missing", "raise"),
        ("unseen", "raise"),
        ("threads", "0"),
        ("unit", "None"),
    ]:
        with pytest.raises(ValueError, match=r"row|threads"):
            function(**arguments | {keyword: value})
    else:
        assert shown(function(**arguments | {keyword: value})) != first


@pytest.mark.parametrize(
    ("function", "arguments"), [(f, given) for f, given, _ in CASES if "ax" in optional(f)]
)
def test_a_plot_draws_on_the_given_axes(function, arguments):
    ax = pyplot.subplots()[1]
    assert function(**arguments, ax=ax) is ax
    assert ax.has_data()


def saved(fit):
    fit.save(file := io.StringIO())
    return lambda **keywords: fr.load(io.StringIO(file.getvalue()), **keywords)


@pytest.mark.parametrize("keyword", LOADS)
def test_load_needs_each_column_that_the_fit_had(keyword):
    fit = LOADS[keyword]()
    np.testing.assert_allclose(saved(fit)(data=D, **{keyword: D.c.to_numpy()}).resid, fit.resid)
    with pytest.raises(fr.DataError):
        saved(fit)(data=D, **{keyword: D.c.to_numpy()[::-1]})


def test_load_takes_clusters_and_instruments():
    assert (
        fr.diagnostics.reset(saved(CLUSTERED)(data=D, cluster="g")).pvalue
        == fr.diagnostics.reset(CLUSTERED).pvalue
    )
    X, y, given = D[["x"]].to_numpy(), D.y.to_numpy(), {"endog": D.p, "instruments": D.z}
    fit = fr.iv(X, y, **given)
    np.testing.assert_allclose(saved(fit)(data=(X, y), **given).resid, fit.resid)
    for keyword in given:
        with pytest.raises(fr.DataError):
            saved(fit)(data=(X, y), **given | {keyword: D.v.rename(given[keyword].name)})
