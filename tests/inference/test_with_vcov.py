"""A fit with another covariance is the fit that asked for that covariance."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from tests.support import dataset

MODELS = [
    (fr.ols, "lwage ~ union + married", {"weights": "educ"}),
    (fr.ols, "lwage ~ union + married | nr", {"counts": "occ1"}),
    (fr.lpm, "union ~ hours", {}),
    (fr.probit, "union ~ hours + educ", {}),
    (fr.negbin, "hours ~ union + educ", {}),
    (fr.iv, "lwage ~ educ | union ~ married + black", {}),
]
COVARIANCES = [
    {},
    {"vcov": "classical"},
    {"vcov": "HC1"},
    {"cluster": "nr"},
    {"cluster": ["nr", "exper"]},
    {"vcov": "DK", "time": "year", "lags": 1},
]


@pytest.mark.parametrize(("model", "formula", "more"), MODELS)
def test_it_equals_a_new_fit_and_leaves_the_old_one(model, formula, more):
    data = dataset("wagepan").assign(union=lambda d: d.union.where(d.nr > 200))
    first = model(formula, data, cluster="year", **more)
    before = first.bse.copy()
    for keywords in COVARIANCES:
        found, expected = first.with_vcov(**keywords), model(formula, data, **keywords, **more)
        assert type(found) is type(expected)
        assert_allclose(found.bse, expected.bse, 1e-11)
        assert str(found.summary()) == str(expected.summary())
    assert_allclose(first.bse, before, 0)


def test_arrays_take_values_and_a_loaded_fit_takes_what_needs_no_rows():
    data = dataset("wagepan")
    X, y, file = data[["educ", "hours"]].to_numpy(float), data.lwage.to_numpy(), io.StringIO()
    fit = fr.ols(X, y).with_vcov("CR2", cluster=data.year.to_numpy())
    assert_allclose(fit.pvalues, fr.ols(X, y, vcov="CR2", cluster=data.year.to_numpy()).pvalues)
    with pytest.raises(fr.DataError, match="has 5 rows"):
        fit.with_vcov(cluster=np.arange(5))
    fit.save(file)
    loaded = fr.load(io.StringIO(file.getvalue()))
    assert_allclose(loaded.with_vcov("classical").pvalues, fr.ols(X, y).pvalues)
    with pytest.raises(fr.DataError, match="needs the rows"):
        loaded.with_vcov("HC1")


def test_missing_labels_and_changed_data_are_refused():
    data = dataset("wagepan").assign(firm=lambda d: d.nr.where(d.index != 7)).copy()
    fit = fr.ols("lwage ~ educ", data)
    with pytest.raises(fr.DataError, match="'firm' is missing in row 7"):
        fit.with_vcov(cluster="firm")
    with pytest.raises(fr.DataError, match="errors of its own"):
        fr.fama_macbeth("lwage ~ educ", data, time="year").with_vcov()
    data.loc[3, "lwage"] = 9.0
    with pytest.raises(fr.DataError, match="changed"):
        fit.with_vcov(cluster="nr")
