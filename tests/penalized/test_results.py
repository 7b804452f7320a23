"""What a penalised fit offers, and the ways in which its data may come."""

import io
import pickle
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from penalized.optimality import simulate
from support import wages

import fastreg as fr

WAGES = wages().assign(fold=lambda d: d.index % 4, hours=lambda d: 1.0 + d.index % 3)
FORMULA = "lwage ~ educ + exper + kids"
GRID = [0.1, 0.01, 0.001]


def test_a_penalised_factor_keeps_every_level_and_an_unpenalised_one_its_base():
    fit = fr.ridge("lwage ~ kids * C(female)", WAGES, penalty=0.1)
    other = fr.ridge("lwage ~ C(kids, ref='2') * C(female, ref=1)", WAGES, penalty=0.1)
    assert len(fit.names) == 1 + 4 + 2 + 8
    assert_allclose(other.params[fit.names], fit.params, atol=1e-10)
    free = fr.lasso(FORMULA, WAGES, unpenalized=["kids", "educ"], cv=None)
    ordinary = fr.ols("lwage ~ educ + kids", WAGES)
    assert_allclose(free.path[ordinary.names][0], ordinary.params)
    assert set(free.names) == {*ordinary.names, "exper"}


def test_a_dot_leaves_out_the_roles_and_may_be_wide():
    d = WAGES[["lwage", "educ", "fold", "hours"]]
    assert fr.lasso("lwage ~ .", d, cv="fold", weights="hours").names == ["Intercept", "educ"]
    X, y = simulate(20, 5100)
    wide = {"y": y} | {f"x{j + 1}": column for j, column in enumerate(X.T)}
    assert_allclose(
        fr.lasso("y ~ .", wide, penalty=0.3).params, fr.lasso(X, y, penalty=0.3).params, atol=1e-9
    )
    with pytest.raises(ValueError, match="limit is 5,000"):
        fr.ols("y ~ .", wide)


@pytest.mark.parametrize(
    ("n", "p", "family"), [(3000, 12, "gaussian"), (3000, 12, "binomial"), (80, 700, "gaussian")]
)
def test_layouts_and_threads_change_nothing(n, p, family):
    X, y = simulate(n, p, family)
    X, options = X.astype(np.float32), {"family": family, "penalty": [0.3, 0.1], "cv": 2}
    expected = fr.lasso(X.astype(float), y, threads=1, **options)
    for other in X, np.asfortranarray(X), pd.DataFrame(X).add_prefix("x"):
        fit = fr.lasso(other, y, threads=3, **options)
        assert_array_equal(fit.path, expected.path)
        assert_array_equal(fit.cv_error, expected.cv_error)
    assert_allclose(fr.lasso(sp.csc_array(X), y, **options).path, expected.path, atol=1e-8)


@pytest.mark.parametrize(
    ("n", "p", "family"), [(40_000, 100, "gaussian"), (40_000, 100, "poisson"), (400, 10_000, "gaussian")]
)
def test_dense_input_is_not_copied(n, p, family):
    rng = np.random.default_rng(0)
    X, y = rng.random((n, p)), rng.poisson(2.0, n)
    tracemalloc.start()
    fr.lasso(X, y, family=family, penalty=[0.3, 0.2], cv=2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_at_solves_between_the_penalties(family):
    X, y = simulate(100, 5, family)
    fit = fr.lasso(X, y, family=family, penalty=GRID, cv=3)
    assert_array_equal(fit.at(0.01).params, fit.path[1])
    assert fit.at(0.01).penalty == 0.01
    assert_allclose(fit.at(0.05).params, fr.lasso(X, y, family=family, penalty=0.05).params, atol=1e-9)
    X[:, 0] *= 2
    for call in [fit.predict] + [lambda: fit.at(0.05)] * (family == "poisson"):
        with pytest.raises(fr.DataError, match="has changed"):
            call()


def test_predictions():
    fit = fr.lasso(
        "numdep ~ educ + C(female) + tenure", WAGES, family="poisson", exposure="hours", penalty=0.05
    )
    eta = (
        np.column_stack([np.ones(526), WAGES.educ, 1 - WAGES.female, WAGES.female, WAGES.tenure]) @ fit.params
    )
    assert_allclose(fit.predict(), np.exp(eta) * WAGES.hours)
    assert_allclose(fit.predict(WAGES, linear=True, exposure=1), eta)
    assert fit.params["tenure"] == 0
    new = {
        "educ": [12, np.inf, 12, 12],
        "female": [0, 0, 0, 7],
        "tenure": [1, 1, np.nan, 1],
        "hours": [1] * 4,
    }
    assert np.isnan(fit.predict(new, unseen="nan")).tolist() == [False, True, True, True]
    with pytest.raises(fr.DataError, match="7"):
        fit.predict(new)
    in_formula = fr.lasso(
        "numdep ~ educ + C(female) + tenure + offset(log(hours))", WAGES, family="poisson", penalty=0.05
    )
    assert_allclose(in_formula.predict(WAGES), fit.predict())


@pytest.mark.parametrize(
    "options",
    [{}, {"family": "tweedie", "power": 1.2, "offset": "female", "unpenalized": "kids", "cv": None}],
)
def test_saving_and_pickling_keep_the_path(options):
    fit = fr.elastic_net("wage ~ educ + exper + kids", WAGES, penalty=GRID, **options).at(0.01)
    fit.save(file := io.StringIO())
    file.seek(0)
    for copy in pickle.loads(pickle.dumps(fit)), (loaded := fr.load(file)):
        assert_array_equal(copy.path, fit.path)
        assert_array_equal(copy.predict(WAGES), fit.predict(WAGES))
        assert (repr(copy), repr(copy.table())) == (repr(fit), repr(fit.table()))
    with pytest.raises(fr.DataError, match=r"nearest is 0\.01"):
        loaded.at(0.02)


def test_the_summary_lists_the_chosen_terms():
    fit = fr.lasso("lwage ~ 0 + educ + `<b>` + kids", WAGES.assign(**{"<b>": WAGES.tenure}), penalty=0.1)
    assert list(fit.summary()["term"]) == [name for name in fit.names if fit.params[name]]
    assert_array_equal(fit.summary()["estimate"], fit.params[fit.params != 0])
    assert "&lt;b&gt;" in fit._repr_html_()
    assert not hasattr(fit, "pvalues")


def test_the_plots_draw_the_path_and_the_error():
    fit = fr.lasso(FORMULA, WAGES)
    line = fit.plot_path().lines[0]
    assert line.get_label() == "educ"
    assert_array_equal(line.get_xydata().T, [fit.penalties, fit.path["educ"]])
    assert_array_equal(fr.plot.path(fit, "exper").lines[0].get_ydata(), fit.path["exper"])
    assert_array_equal(fit.plot_cv().lines[0].get_ydata(), fit.cv_error)


def assert_same_path(found, expected):
    assert (found.names, found.nobs, found.ndropped) == (expected.names, expected.nobs, expected.ndropped)
    assert_allclose(found.path, expected.path, atol=1e-9)
    assert_allclose(found.cv_error, expected.cv_error, 1e-9)


@pytest.mark.parametrize(
    "options", [{}, {"cv": "fold", "weights": "hours", "offset": "female", "unpenalized": "kids"}]
)
def test_a_stream_is_read_once_and_gives_the_fit_in_memory(options):
    d = WAGES.sort_values("kids", ascending=False).assign(educ=lambda d: d.educ.where(d.index % 50 > 0))
    chunks = (d[start : start + 73] for start in range(0, len(d), 73))
    assert_same_path(fr.stream.lasso(FORMULA, chunks, **options), fr.lasso(FORMULA, d, **options))


def test_a_stream_keeps_a_cluster_in_one_fold():
    X, y = simulate(60, 40)
    fit = fr.stream.ridge([(X, y, {"id": np.arange(60)})] * 3, cluster="id", penalty=GRID)
    assert_allclose(
        fit.cv_error, fr.stream.ridge([(X, y, {"id": np.arange(60)})], cluster="id", penalty=GRID).cv_error
    )


def test_dask_and_lazy_tables():
    expected = fr.lasso(FORMULA, WAGES, cv="fold")
    assert_same_path(fr.lasso(FORMULA, dd.from_pandas(WAGES, 3), cv="fold"), expected)
    assert_same_path(fr.lasso(FORMULA, pl.from_pandas(WAGES).lazy(), cv="fold"), expected)
    X, y = simulate(2000, 4)
    fit, expected = fr.ridge(da.from_array(X, 300), da.from_array(y, 300)), fr.ridge(X, y)
    assert_allclose(fit.path, expected.path, atol=1e-9)
    assert_allclose(fit.cv_error, expected.cv_error, 0.01)
    with pytest.raises(fr.DataError, match="only the gaussian family"):
        fr.lasso(da.from_array(X), da.from_array(y > 3), family="binomial")
