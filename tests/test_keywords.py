"""Every keyword of every fitting function takes effect. A new keyword fails here until it has a case."""

import inspect
import warnings

import numpy as np
import pandas as pd
import pytest

import fastreg as fr

rng = np.random.default_rng(0)
N = 240
DATA = pd.DataFrame({name: rng.normal(size=N) for name in ("x", "v", "z", "z2")})
DATA["p"] = DATA.z + DATA.z2 + rng.normal(size=N)
DATA["real"] = DATA.x + rng.normal(size=N)
DATA["binary"] = (DATA.real + rng.normal(size=N) > 0) * 1
DATA["count"] = rng.poisson(rng.gamma(2, 2, N) * np.exp(0.1 * DATA.x)) + 1
DATA["class"] = np.digitize(DATA.real + rng.normal(size=N), [-0.5, 0.5])
DATA = DATA.assign(w=rng.uniform(1, 2, N), c=rng.integers(1, 4, N), half=np.arange(N) % 2, g=np.arange(N) % 6)
DATA = DATA.assign(t=rng.permutation(N), period=np.arange(N) // 24, person=np.arange(N) % 24)
DATA["lonely"] = np.append(DATA.g[1:], 99)
GAPPED = DATA.assign(x=DATA.x.mask(DATA.index == 30))
CANDIDATES = rng.integers(0, 3, (N, 2))

# Functions that fit nothing. Their keywords are tested with their output.
OTHERS = {"anova", "compare", "design_matrix", "get_include", "load", "lr_test"}
FUNCTIONS = {
    prefix + name: function
    for prefix, module in [("", fr), ("batch.", fr.batch), ("stream.", fr.stream)]
    for name in module.__all__
    if inspect.isfunction(function := getattr(module, name)) and prefix + name not in OTHERS
}
RESPONSES = {"binary": "logit probit lpm", "count": "glm poisson negbin", "class": "mlogit ologit oprobit"}
REQUIRED = {
    "batch.": {"by": "half"},
    "batch.rolling": {"window": 40},
    "batch.scan": {"candidates": CANDIDATES},
    "chow": {"by": "half"},
    "fama_macbeth": {"time": "period"},
    "breaks": {"breaks": 1},
}

# For each keyword: a value, and the other keywords that it needs. "y" names the response, and "more" adds terms.
CASES = {
    "weights": ("w", {}),
    "counts": ("c", {}),
    "offset": ("w", {"model": "poisson", "y": "count"}),
    "exposure": ("w", {"model": "poisson", "family": "poisson", "y": "count"}),
    "absorb": ("g", {}),
    "singletons": ("keep", {"absorb": "lonely"}),
    "vcov": ("HC0", {}),
    "cluster": ("person", {}),
    "lags": (1, {"vcov": "HAC"}),
    "time": ("t", {"vcov": "HAC"}),
    "unit": ("person", {"vcov": "HAC", "time": "period", "more": " + lag(z)"}),
    "information": ("expected", {"model": "probit", "family": "binomial", "link": "probit", "y": "binary"}),
    "firth": (True, {"model": "logit", "family": "binomial", "y": "binary"}),
    "family": ("gamma", {"y": "count"}),
    "link": ("sqrt", {"model": "poisson", "family": "poisson", "y": "count"}),
    "power": (1.2, {"model": "tweedie", "family": "tweedie", "y": "count"}),
    "theta": (9.0, {"model": "negbin", "family": "negbin", "y": "count"}),
    "model": ("logit", {"y": "binary"}),
    "by": ("g", {}),
    "at": (100, {"by": None}),
    "terms": (["x"], {}),
    "trim": (0.3, {}),
    "breaks": (2, {}),
    "max_breaks": (1, {"breaks": None, "y": "I(real + 3*(period > 2) + 3*(period > 6))"}),
    "window": (50, {}),
    "min_rows": (10, {}),
    "halflife": (10, {}),
    "candidates": (CANDIDATES[::-1], {}),
    "na": (0, {}),
    "l1_ratio": (0.9, {}),
    "penalty": (0.05, {}),
    "cv": (3, {}),
    "seed": (1, {}),
    "standardize": (False, {}),
    "unpenalized": (["v"], {}),
}
# Under a canonical link the two informations are the same, so there the keyword shows only in being checked.
CANONICAL = {"logit", "batch.logit", "stream.logit", "mlogit"}
SPECIAL = {
    ("chow", "information"): ("expected", {"model": "probit", "y": "binary", "vcov": "HC0"}),
    ("batch.scan", "firth"): (
        True,
        {"model": "logit", "y": "binary", "candidates": DATA[["binary"]].to_numpy()},
    ),
    ("poisson", "information"): ("expected", {"link": "sqrt"}),
    ("fama_macbeth", "time"): ("g", {}),
    ("fama_macbeth", "unit"): ("person", {"more": " + lag(z)"}),
}
ELSEWHERE = {"data", "intercept", "missing", "threads", "progress", "endog", "instruments"}


def parameters(name):
    return inspect.signature(FUNCTIONS[name]).parameters


def response_of(name):
    return next((y for y, models in RESPONSES.items() if name.split(".")[-1] in models.split()), "real")


def required(name):
    return REQUIRED.get(name, REQUIRED.get(name.rpartition(".")[0] + ".", {}))


def call(name, data=DATA, y=None, more="", **keywords):
    """The function on a formula. Keywords that it does not have are left out, since a case serves many."""
    own = response_of(name)
    y = own if y is None or own in ("binary", "class") or name.endswith(("poisson", "negbin")) else y
    formula = f"{y} ~ x + v{more}" + " + [p ~ z2]" * name.endswith("iv")
    keywords = {key: value for key, value in (required(name) | keywords).items() if key in parameters(name)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return FUNCTIONS[name](formula, [data] if name.startswith("stream.") else data, **keywords)


def call_on_arrays(name, **keywords):
    X, y = DATA[["x", "v"]].to_numpy(), DATA[response_of(name)].to_numpy()
    if name.endswith("iv"):
        keywords = {"endog": "p", "instruments": "z"} | keywords
    keywords = required(name) | keywords
    if name.startswith("stream."):
        return FUNCTIONS[name]([(X, y, dict(DATA))], **keywords)
    columns = {
        key: DATA[value] for key, value in keywords.items() if isinstance(value, str) and value in DATA
    }
    return FUNCTIONS[name](X, y, **keywords | columns)


def numbers(result):
    found = [
        getattr(result, name, None)
        for name in ("params", "bse", "nobs", "statistic", "pvalue", "cv_error", "at")
    ]
    return np.concatenate(
        [np.ravel(value).astype(float) for value in found if value is not None and not callable(value)]
    )


def differ(first, second):
    if hasattr(first, "fits") and hasattr(first, "conf_int"):  # Breaks: their dates are whole numbers.
        return first.to_text(digits=12) != second.to_text(digits=12)
    first, second = numbers(first), numbers(second)
    return first.shape != second.shape or not np.allclose(first, second, 1e-9, 0, equal_nan=True)


def having(*keywords):
    return [(name, key) for name in FUNCTIONS for key in keywords if key in parameters(name)]


def test_every_keyword_is_explicit_and_has_a_case():
    for name in FUNCTIONS:
        keywords = list(parameters(name).values())[2:]
        assert {keyword.kind for keyword in keywords} == {inspect.Parameter.KEYWORD_ONLY}, name
        assert {keyword.name for keyword in keywords} <= {*CASES, *ELSEWHERE}, name


@pytest.mark.parametrize(("name", "keyword"), having(*CASES))
def test_a_keyword_changes_the_result(name, keyword):
    value, needed = SPECIAL.get((name, keyword), CASES[keyword])
    if keyword == "time" and name.startswith("stream."):  # A stream cannot sort its rows.
        needed, value = {"vcov": "DK", "time": "period"}, "person"
    if keyword == "information" and name in CANONICAL:
        with pytest.raises(ValueError, match="information"):
            call(name, information="neither")
    elif keyword == "unit":  # Without it, the periods repeat, which lags cannot work with.
        assert differ(
            call(name, **needed, unit=value),
            call(name, DATA.assign(person=(DATA.person + DATA.period) % 24), **needed, unit=value),
        )
    elif keyword == "singletons" and name.endswith(("logit", "probit", "chow")):
        # A binary singleton is separated, and one in a Chow group adds nothing, so no number can change.
        with pytest.raises(ValueError, match="singletons"):
            call(name, **needed, singletons="neither")
    elif keyword == "at":
        assert differ(call(name, **needed, at=value), call(name, **needed, at=value + 9))
    else:
        assert differ(call(name, **needed), call(name, **needed | {keyword: value}))


@pytest.mark.parametrize(("name", "keyword"), having("intercept", "endog", "instruments"))
def test_a_keyword_for_arrays_changes_the_result(name, keyword):
    needed = (
        {"model": "iv", "endog": "p", "instruments": "z"} if name == "chow" and keyword != "intercept" else {}
    )
    value = {"intercept": False, "endog": "w", "instruments": "z2"}[keyword]
    assert differ(call_on_arrays(name, **needed), call_on_arrays(name, **needed | {keyword: value}))


@pytest.mark.parametrize("name", ["ols", "logit", "probit", "poisson"])
@pytest.mark.parametrize("keyword", ["weights", "counts", "vcov", "cluster", "absorb"])
def test_the_fast_path_skips_no_keyword(name, keyword):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert differ(call_on_arrays(name), call_on_arrays(name, **{keyword: CASES[keyword][0]}))
    with pytest.raises(TypeError, match="wieghts"):
        call_on_arrays(name, wieghts=None)


@pytest.mark.parametrize(("name", "keyword"), having("missing"))
def test_missing_rows_raise_on_request(name, keyword):
    call(name, GAPPED)
    with pytest.raises(fr.DataError, match="row 30"):
        call(name, GAPPED, missing="raise")


@pytest.mark.parametrize(("name", "keyword"), having("threads"))
def test_threads_reach_the_kernels_and_change_no_bit(name, keyword):
    np.testing.assert_array_equal(numbers(call(name, threads=1)), numbers(call(name, threads=2)))
    with pytest.raises(ValueError, match="threads"):
        call(name, threads=0)


@pytest.mark.parametrize(("name", "keyword"), having("data"))
def test_the_formula_and_its_data_may_come_by_keyword(name, keyword):
    formula = f"{response_of(name)} ~ x + v" + " + [p ~ z2]" * name.endswith("iv")
    assert not differ(FUNCTIONS[name](formula=formula, data=DATA, **required(name)), call(name))


@pytest.mark.parametrize(("name", "keyword"), having("progress"))
def test_progress_shows_a_bar(name, keyword, capsys):
    call(name)
    assert not capsys.readouterr().err
    call(name, progress=True)
    assert capsys.readouterr().err
