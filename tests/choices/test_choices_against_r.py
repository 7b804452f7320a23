"""Multinomial and ordered models on real data, against R's nnet, MASS, ordinal, sandwich and marginaleffects."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import dataset, from_r

import fastreg as fr

R = from_r("choices")
FORMULA = "ratemarr ~ male * yrsmarr + educ + faith"
CLUSTERS = np.arange(1, 602) % 37

pytestmark = pytest.mark.parametrize("model", ["mlogit", "ologit", "oprobit"])


def fitted(model, formula=FORMULA, **options):
    data = dataset("affairs")
    return getattr(fr, model)(formula, data.assign(faith=data.relig.astype("category")), **options)


def as_in_r(fit):
    """R puts interactions last."""
    names = [name.split(":", 1)[1] if fit.model == "mlogit" else name for name in fit.names]
    equations = [name.split(":")[0] if fit.model == "mlogit" else "|" in name for name in fit.names]
    return sorted(range(len(names)), key=lambda j: (equations[j], ":" in names[j]))


def test_estimates_and_predictions(model):
    fit, expected = fitted(model), R[model]
    for name in "params", "bse":
        assert_allclose(np.asarray(getattr(fit, name))[as_in_r(fit)], expected[name], 1e-8)
    assert_allclose([fit.llf, fit.aic], [expected["llf"], expected["aic"]], 1e-10)
    assert_allclose(fit.predict()[:8], expected["predicted"], 1e-8)
    if model != "mlogit":
        errors = fit.predict(interval="confidence")["std_error"].reshape(-1, 5)
        assert_allclose(errors[:8], expected["predicted_se"], 1e-8)
    assert_allclose(fr.lr_test(fitted(model, "ratemarr ~ male + educ"), fit).statistic, expected["lr"], 1e-8)


def test_robust_errors(model):
    cases = {"HC0": {"vcov": "HC0"}, "HC1": {"vcov": "HC1"}, "cluster": {"cluster": CLUSTERS}}
    for name, options in (cases | {"HAC": {"vcov": "HAC", "lags": 3}}).items():
        fit = fitted(model, **options)
        assert_allclose(np.asarray(fit.bse)[as_in_r(fit)], R[model][name], 1e-8, err_msg=name)


def test_sampling_weights(model):
    weights, expected = 1 + dataset("affairs").occup / 4, R[model]["weighted"]
    for name, options in {"HC1": {}, "bse": {"vcov": "classical"}, "cluster": {"cluster": CLUSTERS}}.items():
        fit = fitted(model, weights=weights, **options)
        assert_allclose(np.asarray(fit.params)[as_in_r(fit)], expected["params"], 1e-8)
        assert_allclose(np.asarray(fit.bse)[as_in_r(fit)], expected[name], 1e-8, err_msg=name)


def test_marginal_effects(model):
    table, expected = fitted(model).marginal_effects(), R[model]["effects"]
    keys = list(zip(table["term"], table["contrast"], map(str, table["class"]), strict=True))
    order = [
        keys.index(key) for key in zip(expected["term"], expected["contrast"], expected["group"], strict=True)
    ]
    assert len(order) == len(keys)
    assert_allclose(table["estimate"][order], expected["estimate"], 1e-7)
    assert_allclose(table["std_error"][order], expected["std.error"], 1e-7)
