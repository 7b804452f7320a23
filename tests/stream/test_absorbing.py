"""Streams and Dask with instruments, and with absorbed factors. Fits in memory are the reference."""

import pickle
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from tests.test_instruments import simulated

COVARIANCES = [{}, {"vcov": "HC1"}, {"cluster": "h"}, {"cluster": ["unit", "h"]}, {"vcov": "DK", "time": "g"}]


def panel(seed=0, n=600):
    """Units of a few rows each, some of them singletons, with missing values and weights of 0."""
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(simulated(n, seed)).assign(
        unit=rng.integers(0, n // 4, n), text=lambda d: d.unit.astype(str)
    )
    d.loc[::53, "x"] = np.nan
    return d.assign(y=d.y + d.unit, coarse=d.unit // 7)


def cut(d, size=97):
    return [d[start : start + size] for start in range(0, len(d), size)]


def assert_same(fit, expected):
    assert (fit.names, fit.dropped, fit.df_resid) == (expected.names, expected.dropped, expected.df_resid)
    assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], rtol=1e-9)
    assert_allclose([fit.rsquared, fit.ssr], [expected.rsquared, expected.ssr], rtol=1e-10)


@pytest.mark.parametrize(
    "keywords",
    [*COVARIANCES, {"cluster": "coarse"}, {"weights": "w"}, {"counts": "w"}, {"singletons": "keep"}],
)
@pytest.mark.parametrize("order", ["h", "unit"])
def test_one_factor_is_absorbed_and_the_others_are_dummies(keywords, order):
    d, formula = panel().sort_values(order), "y ~ x + p + C(h) | unit"
    fit, expected = fr.stream.ols(formula, cut(d), **keywords), fr.ols(formula, d, **keywords)
    assert_same(fit, expected)
    assert_allclose([fit.llf, fit.rsquared_within], [expected.llf, expected.rsquared_within])
    assert_allclose(fit.predict(d, unseen="nan"), expected.predict(d, unseen="nan"), atol=1e-10)
    assert list(fit.fixed_effects()["level"]) == list(expected.fixed_effects()["level"])


@pytest.mark.parametrize("keywords", COVARIANCES)
@pytest.mark.parametrize("effects", ["", " | text"])
def test_instruments_and_their_tests(keywords, effects):
    d, formula = panel(1), "y ~ x + C(w) + [p ~ z1 + z2]" + effects
    fit, expected = fr.stream.iv(formula, cut(d), **keywords), fr.iv(formula, d, **keywords)
    assert_same(fit, expected)
    assert_allclose(fit.predict(d, unseen="nan"), expected.predict(d, unseen="nan"), atol=1e-10)
    assert_allclose(fit.first_stage()["statistic"], expected.first_stage()["statistic"])
    for test in "overid_test", "endogeneity_test":
        assert_allclose(getattr(fit, test)().pvalue, getattr(expected, test)().pvalue)


@pytest.mark.parametrize(
    "keywords",
    [*COVARIANCES, {"cluster": "coarse"}, {"weights": "w"}, {"counts": "w"}, {"singletons": "keep"}],
)
@pytest.mark.parametrize("effects", ["unit + h", "text + h + g", "unit + band^side"])
def test_several_factors_give_the_fit_in_memory(keywords, effects):
    """`band^side` leaves two groups that no row connects."""
    d = panel().sort_values("h").assign(band=lambda d: d.h % 3, side=lambda d: d.unit % 2)
    d, formula = d.assign(w=d.w.where(d.x.notna(), 1)), f"y ~ x + p | {effects}"
    fit, expected = fr.stream.ols(formula, cut(d), **keywords), fr.ols(formula, d, **keywords)
    assert_same(fit, expected)
    assert str(fit) == str(expected)
    new = d.assign(side=0)
    assert_allclose(fit.predict(new, unseen="nan"), expected.predict(new, unseen="nan"), atol=1e-9)
    for name in effects.split(" + "):
        mine, theirs = fit.fixed_effects(name), expected.fixed_effects(name)
        assert list(mine["level"]) == list(theirs["level"])
        assert_allclose(mine["estimate"], theirs["estimate"], atol=1e-9)


def test_a_list_of_factors_in_every_kind_of_stream(tmp_path):
    d, formula = panel().dropna().drop(columns="text"), "y ~ x + C(w) + [p ~ z1 + z2]"
    keywords = {"absorb": ["unit", "h"], "cluster": "unit"}
    expected = fr.iv(formula, d, **keywords)
    fr.stream.iv(formula, cut(d), **keywords).save(tmp_path / "fit.json")
    tables = dd.from_pandas(d, npartitions=10), pl.from_pandas(d).lazy()
    for fit in fr.load(tmp_path / "fit.json"), *(fr.iv(formula, table, **keywords) for table in tables):
        assert_same(fit, expected)
        assert_allclose(fit.first_stage()["statistic"], expected.first_stage()["statistic"])
        assert_allclose(fit.predict(d), expected.predict(d), atol=1e-9)
    expected = fr.ols("y ~ x | unit + h", d, cluster="unit")
    pairs = [(part[["x"]], part.y, dict(part[["unit", "h"]])) for part in cut(d)]
    assert_same(fr.stream.ols(pairs, **keywords), expected)
    frame = tables[0]
    assert_same(fr.ols(frame[["x"]], frame.y, absorb=[frame.unit, frame.h], cluster=frame.unit), expected)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_what_two_factors_explain_is_collinear_and_still_predicts(scale):
    d = panel().assign(age=lambda d: scale * (np.sqrt(d.unit) + d.h / 3), trend=lambda d: scale * 0.1 * d.h)
    with pytest.warns(fr.CollinearityWarning, match="'age'.*'trend'"):
        fit = fr.stream.ols("y ~ x + age + trend | unit + h", cut(d, 31), cluster="unit")
    expected = fr.ols("y ~ x | unit + h", d, cluster="unit")
    assert_allclose(fit.bse[0], expected.bse[0])
    assert_allclose(fit.predict(d, unseen="nan"), expected.predict(d, unseen="nan"), atol=1e-9)
    assert np.isnan(fit.predict(d.assign(age=d.age + scale), unseen="nan")).all()


def test_one_pass_is_enough_for_classical_errors(tmp_path):
    d, formula = panel(), "y ~ x + [p ~ z1 + z2] | g^h"
    fit, expected = fr.stream.iv(formula, iter(cut(d))), fr.iv(formula, d)
    fit.save(tmp_path / "fit.json")
    for own in fit, fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert_same(own, expected)
        assert_allclose(own.anderson_rubin()["conf_low"], expected.anderson_rubin()["conf_low"])
        assert_allclose(own.predict(d), expected.predict(d), atol=1e-10)


def test_pairs_carry_their_other_columns_by_name():
    d = panel().dropna()
    chunks = [(part[["x"]], part.y, dict(part[["p", "z1", "z2", "unit"]])) for part in cut(d)]
    fit = fr.stream.iv(chunks, endog="p", instruments=["z1", "z2"], absorb="unit", vcov="HC1")
    assert_same(fit, fr.iv("y ~ x + [p ~ z1 + z2] | unit", d, vcov="HC1"))


def test_dask_and_lazy_tables():
    d, formula = panel().dropna().drop(columns="text"), "y ~ x + C(h) + [p ~ z1 + z2] | unit"
    expected = fr.iv(formula, d, cluster="unit")
    assert_same(fr.iv(formula, dd.from_pandas(d, npartitions=10), cluster="unit"), expected)
    assert_same(fr.iv(formula, pl.from_pandas(d).lazy(), cluster="unit"), expected)
    X, y, p, Z, unit = (d[name].to_numpy() for name in (["x"], "y", "p", ["z1", "z2"], "unit"))
    fit = fr.iv(
        da.from_array(X, 100), da.from_array(y, 100), endog=p, instruments=da.from_array(Z, 100), absorb=unit
    )
    assert_same(fit, fr.iv(X, y, endog=p, instruments=Z, absorb=unit))


def test_large_values_keep_their_digits():
    d = panel().assign(y=lambda d: (8 * d.y).round(), x=lambda d: (8 * d.x).round())
    far = d.assign(y=d.y + 1e12 * (1 + d.unit), x=d.x + 1e12)
    fit, near = fr.stream.ols("y ~ x | unit", cut(far), vcov="HC1"), fr.ols("y ~ x | unit", d, vcov="HC1")
    assert_allclose([fit.params, fit.bse], [near.params, near.bse], rtol=1e-11)


def test_what_the_effects_explain_is_collinear():
    d = panel().assign(level=lambda d: np.sqrt(d.unit), age=lambda d: np.sqrt(d.unit) + d.p / 3)
    with pytest.warns(fr.CollinearityWarning, match="'level'.*'age'"):
        fit = fr.stream.ols("y ~ x + p + level + age | unit", cut(d, 31), cluster="unit")
    assert_allclose(fit.bse[:2], fr.ols("y ~ x + p | unit", d, cluster="unit").bse)


def test_memory_does_not_grow_with_the_rows():
    def chunks():
        return (pd.DataFrame(simulated(5000, seed)) for seed in range(40))

    fr.stream.iv("y ~ x + [p ~ z1] | g", chunks, cluster="g")  # for the imports
    tracemalloc.start()
    fit = fr.stream.iv("y ~ x + [p ~ z1] | g", chunks, cluster="g")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.nobs == 200_000
    assert peak < 2 * 8 * fit.nobs


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("y ~ x | h + z1 + z2", {}, "name the factor with the most levels first"),
        ("y ~ x | unit[p]", {}, r"cannot absorb the slopes unit\[p\]"),
        ("y ~ x | unit", {"vcov": "HC3"}, "HC3 with absorbed effects needs the rows in memory"),
        ("y ~ x | unit", {"vcov": "HAC"}, "needs time="),
        ("y ~ x | z1", {}, "no rows are left"),
    ],
)
def test_what_a_stream_cannot_absorb_is_refused(formula, keywords, message):
    with pytest.raises(fr.DataError, match=message):
        fr.stream.ols(formula, cut(panel()), **keywords)


def test_chunks_that_change_are_refused():
    versions = iter([panel(), panel().assign(y=lambda d: d.y + d.q / 1000)])
    with pytest.raises(fr.DataError, match="changed between passes"):
        fr.stream.ols("y ~ x | unit", lambda: cut(next(versions)), vcov="HC1")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("effects", ["h + unit", "unit + h + g", "g + unit + h"])
def test_a_sum_of_effects_is_collinear_in_any_order_of_the_factors(effects, seed):
    d, keywords = panel(seed, 150), {"vcov": "HC1", "singletons": "keep"}
    d["age"] = np.sin(d.unit) + np.cos(d.h)
    with pytest.warns(fr.CollinearityWarning, match="'age'"):
        fit = fr.stream.ols(f"y ~ age + x | {effects}", cut(d, 40), **keywords)
    expected = fr.ols(f"y ~ x | {effects}", d, **keywords)
    assert_allclose(fit.bse["x"], expected.bse["x"])
    assert_allclose(fit.predict(d, unseen="nan"), expected.predict(d, unseen="nan"), atol=1e-9)
