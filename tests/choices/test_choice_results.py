"""What a multinomial or an ordered fit offers: tests, effects, predictions, output and saving."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import dataset

import fastreg as fr

FORMULA = "ratemarr ~ yrsmarr + I(yrsmarr^2) + male + faith"

pytestmark = pytest.mark.parametrize("model", [fr.mlogit, fr.ologit, fr.oprobit])


@pytest.fixture
def data():
    data = dataset("affairs")
    return data.assign(faith=np.where(data.relig > 3, "high", np.where(data.relig > 2, "mid", "low")))


def wald(fit, chosen):
    params, covariance = np.asarray(fit.params)[chosen], fit.cov_params()[np.ix_(chosen, chosen)]
    return params @ np.linalg.solve(covariance, params)


def test_hypotheses_name_coefficients_and_terms(model, data):
    fit = model(FORMULA, data, vcov="HC1")
    assert_allclose(np.sqrt(np.diag(fit.cov_params())), fit.bse)
    faith = [j for j, name in enumerate(fit.names) if "faith" in name]
    assert_allclose(fit.wald_test("faith").statistic, wald(fit, faith))
    assert_allclose([fit.anova(type)["statistic"][-1] for type in (1, 2)], wald(fit, faith))
    small = model(FORMULA.removesuffix(" + faith"), data)
    assert_allclose(fr.anova(small, fit).statistic, wald(fit, faith) / len(faith))
    first, last = fit.names[0], fit.names[-1]
    assert_allclose(fit.t_test(f"{last} = {first}").estimate, fit.params[last] - fit.params[first])
    slopes = [j for j, name in enumerate(fit.names) if "Intercept" not in name and "|" not in name]
    weighted = model(FORMULA, data, weights=np.ones(len(data)))
    assert_allclose([weighted.llr, weighted.df_model], [wald(fit, slopes), len(slopes)])
    classical = model(FORMULA, data)
    assert_allclose(classical.anova(1)["statistic"].sum(), wald(classical, slopes))


def test_only_the_same_model_of_the_same_classes_is_nested(model, data):
    big = model(FORMULA, data)
    other = fr.ologit if model is fr.mlogit else fr.mlogit
    for small in other("ratemarr ~ 1", data), model("relig ~ male", data), model("ratemarr ~ educ", data):
        with pytest.raises(fr.DataError):
            fr.lr_test(small, big)
    assert_allclose(fr.lr_test(model("ratemarr ~ 1", data), big).statistic, big.llr)


def test_effects_are_changes_in_the_predictions(model, data):
    fit = model(FORMULA, data)
    table = fit.marginal_effects(at={"male": 1}, by="kids")
    assert list(dict(table))[:3] == ["term", "contrast", "class"]
    rows = data[data.kids == 1].assign(male=1)
    slope = fit.predict(rows.assign(yrsmarr=rows.yrsmarr + 1e-5)) - fit.predict(
        rows.assign(yrsmarr=rows.yrsmarr - 1e-5)
    )
    step = fit.predict(rows.assign(faith="mid")) - fit.predict(rows.assign(faith="high"))
    for contrast, expected in ("dY/dX", slope / 2e-5), ("mid - high", step):
        chosen = (table["kids"] == 1) & (table["contrast"] == contrast)
        assert table["class"][chosen].tolist() == fit.classes
        assert_allclose(table["estimate"][chosen], expected.mean(axis=0), 1e-6)
    named = fit.marginal_effects(by=data.kids.rename("class"), variables="male")
    assert (named["class"].tolist(), named["by_class"].tolist()) == (fit.classes * 2, [0] * 5 + [1] * 5)


def test_predictions(model, data):
    fit = model(FORMULA, data)
    assert_allclose(fit.fittedvalues.sum(axis=1), 1)
    assert_allclose(fit.resid + fit.fittedvalues, np.eye(5)[data.ratemarr - 1], atol=1e-15)
    new = data[:4].assign(faith=["low", "other", None, "mid"], yrsmarr=[1, 1, 1, np.inf])
    with pytest.raises(fr.DataError, match="'other'"):
        fit.predict(new)
    assert_array_equal(np.isnan(fit.predict(new, unseen="nan")), np.repeat([[0], [1], [1], [1]], 5, axis=1))
    table = fit.predict(new, "confidence", unseen="nan")
    assert (table["conf_low"][:5] < table["estimate"][:5]).all()
    assert np.isnan(table["conf_high"][5:]).all()
    row = {"yrsmarr": 2, "male": 1, "faith": "high"}
    params, eta = np.asarray(fit.params), fit.predict(row, linear=True)
    expected = (
        [[0, *params.reshape(4, -1)[:, :4] @ [1, 2, 4, 1]]]
        if model is fr.mlogit
        else [params[:3] @ [2, 4, 1]]
    )
    assert_allclose(eta, expected)


def test_an_estimate_that_rests_on_one_cluster_has_no_error(model, data):
    labels = np.arange(len(data)) % 12
    data = data.assign(treated=labels == 0, rating=np.maximum(data.ratemarr, 3))
    fit = model("rating ~ I(yrsmarr - 8) + treated", data, cluster=labels)
    assert_array_equal(np.isnan(fit.bse), ["treated" in name for name in fit.names])
    assert "one cluster determines each" in fit.summary().to_text()


def test_panel_covariances_reduce_to_the_simpler_ones(model, data):
    unit, time = np.divmod(np.arange(len(data)), 40)
    n, df = len(data), model(FORMULA, data).df_resid
    periods = model(FORMULA, data, vcov="DK", time=time, lags=0)
    assert_allclose(periods.bse, model(FORMULA, data, cluster=time).bse * np.sqrt((n - 1) / df))
    within = model(FORMULA, data, vcov="HAC", unit=unit, time=time, lags=0)
    assert_allclose(within.bse, model(FORMULA, data, vcov="HC0").bse * np.sqrt(40 / 39 * (n - 1) / df))


def test_saving_and_pickling(model, data):
    data = data.assign(
        ratemarr=data.ratemarr.astype("category").cat.rename_categories(list("edcba")), twin=data.male
    )
    with pytest.warns(fr.CollinearityWarning):
        fit = model(FORMULA + " + twin", data, cluster=np.arange(len(data)) % 50)
    file = io.StringIO()
    fit.save(file)
    new = data[:6].assign(twin=1)
    for rows in None, data:
        loaded = fr.load(io.StringIO(file.getvalue()), rows)
        assert (type(loaded), loaded.classes) == (fr.ChoiceFit, list("edcba"))
        assert loaded.summary().to_text() == fit.summary().to_text()
        assert_array_equal(loaded.predict(new), fit.predict(new))
    for other in loaded, pickle.loads(pickle.dumps(fit)):
        assert_allclose(other.marginal_effects()["std_error"], fit.marginal_effects()["std_error"])
    with pytest.raises(fr.DataError, match="not the data"):
        fr.load(io.StringIO(file.getvalue()), data[data.ratemarr != "a"])


def test_changed_rows_are_noticed(model, data):
    X, y = data[["yrsmarr", "educ"]].to_numpy(float, copy=True), data.ratemarr.to_numpy(copy=True)
    fit = model(X, y)
    y[0] = 6 - y[0]
    with pytest.raises(fr.DataError, match="changed"):
        fit.marginal_effects()


def test_output(model, data):
    fit = model(FORMULA, data)
    text = fr.compare([model("ratemarr ~ male", data), fit, fr.ols(FORMULA, data)]).to_text()
    assert all(name in text for name in fit.names)
    if model is not fr.oprobit:
        ratios = fit.odds_ratios()
        assert_allclose(ratios["estimate"], np.exp([fit.params[name] for name in ratios["term"]]))
        assert not any("|" in name for name in ratios["term"])
    for refused in fr.Fit.influence, fr.diagnostics.vif, lambda fit: fr.plot.effect(fit, "yrsmarr"):
        with pytest.raises(fr.DataError, match="several classes"):
            refused(fit)
