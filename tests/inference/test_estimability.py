"""Only what the data determines is reported, and that does not depend on how the model is written."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")

UNIT, T = np.divmod(np.arange(24), 4)
NOISE = np.random.default_rng(0).normal(size=24)


def effect(fit, term):
    table = fit.marginal_effects()
    return table["estimate"][table["term"] == term]


@pytest.mark.parametrize("ref", range(4))
def test_experience_beside_person_and_period_has_no_effect(ref):
    data = {"y": NOISE + T, "exper": UNIT + T, "t": T, "unit": UNIT}
    with pytest.warns(fr.CollinearityWarning) as caught:
        fit = fr.ols(f"y ~ exper + C(t, ref={ref})", data, absorb="unit")
    assert np.isnan(effect(fit, "exper")).all()
    assert np.isnan(effect(fit, "t")).all()
    for text in str(caught[0].message), fit.summary().to_text(width=500).split("collinear")[1]:
        assert "exper" in text
        assert fit.collinear[0] in text


@pytest.mark.parametrize(
    "formula", ["y ~ ed + id", "y ~ id + ed", "y ~ ed + C(id, ref='b')", "y ~ 0 + ed + id"]
)
def test_a_trait_beside_its_owners_dummies_has_no_effect(formula):
    data = {"id": list("aabbcc"), "ed": [10, 10, 12, 12, 16, 16], "y": [1, 2, 5, 6, 3, 4]}
    fit = fr.ols(formula, data)
    assert np.isnan(effect(fit, "ed")).all()
    assert_allclose(fit.predict({"id": ["b", "b"], "ed": [12, 13]}), [5.5, np.nan])


def test_with_absorbed_effects_a_new_row_must_obey_the_dependence_too(tmp_path):
    data = {"y": NOISE + T, "exper": UNIT + T, "trait": UNIT**2, "t": T, "unit": UNIT}
    fr.ols("y ~ exper + trait | unit + t", data).save(tmp_path / "fit.json")
    new = {"unit": 2, "t": 3, "exper": [5, 6, 5], "trait": [4, 4, 5]}
    expected = fr.ols("y ~ C(unit) + C(t)", data).predict(new)[0]
    assert_allclose(fr.load(tmp_path / "fit.json").predict(new), [expected, np.nan, np.nan])


@pytest.mark.parametrize("formula", ["y ~ 0 + a:b", "y ~ a*b", "y ~ C(a, ref='q')*C(b, ref='v')"])
@pytest.mark.parametrize("way", ["single", "stream", "accumulator", "loaded"])
def test_a_cell_that_no_row_had_has_no_mean(formula, way, tmp_path):
    data = pd.DataFrame({"a": list("ppppqq"), "b": list("uuvvuu"), "y": [1, 3, 50, 52, 49, 51]})
    fr.ols(formula, data).save(tmp_path / "fit.json")
    fit = {
        "single": lambda: fr.ols(formula, data),
        "stream": lambda: fr.stream.ols(formula, [data[:3], data[3:]]),
        "accumulator": lambda: fr.stream.Accumulator(formula).update(data[:3]).update(data[3:]).fit(),
        "loaded": lambda: fr.load(tmp_path / "fit.json"),
    }[way]()
    new = {"a": list("ppqq"), "b": list("uvuv")}
    assert_allclose(fit.predict(new), [2, 51, 50, np.nan])
    assert all(np.isnan(column[3]) for column in dict(fit.predict(new, "confidence")).values())
    assert np.isnan(fit.predict({"a": "q", "b": "v"})).all()
    assert_allclose(fit.predict({"a": "q", "b": "u"}), 50)


def test_a_row_of_no_weight_has_a_fitted_value_only_if_the_others_determine_it():
    data = {"a": list("ppppqqqq"), "b": list("uuvvuuuv"), "y": np.arange(8.0), "w": [1, 1, 1, 1, 1, 1, 0, 0]}
    fit = fr.ols("y ~ a*b", data, weights="w")
    for values in fit.fittedvalues, fit.predict(), data["y"] - fit.resid:
        assert_allclose(values[-2:], [4.5, np.nan])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("offset", [0, 10])
def test_shares_predict_where_they_add_up(dtype, offset):
    rng = np.random.default_rng(2)
    shares = (rng.dirichlet(np.ones(3), 400) + offset).astype(dtype)
    y = rng.normal(size=400)
    fit = fr.ols(shares[:300], y[:300])
    assert_allclose(
        fit.predict(shares[300:]), fr.ols(shares[:300, :2], y[:300]).predict(shares[300:, :2]), 1e-9
    )
    assert np.isnan(fit.predict(shares[300:] + np.eye(3)[2])).all()


def test_a_dependence_among_ill_conditioned_columns_still_predicts():
    x = np.linspace(1, 3, 200)
    X = np.column_stack([np.vander(x, 8, True)[:, 1:], 0.1 * x + 0.7 * x**6])
    fit = fr.ols(X[::2], np.sin(3 * x[::2]))
    assert_allclose(fit.predict(X[1::2]), np.sin(3 * x[1::2]), atol=1e-2)
    assert np.isnan(fit.predict(X[1::2] + np.eye(8)[7] * 0.01)).all()


@pytest.mark.parametrize("model", [fr.ols, fr.logit, fr.probit])
@pytest.mark.parametrize("term", ["log(inc)", "I(1/inc)", "I(inc > 3) + log(inc)"])
def test_a_row_that_is_not_finite_has_no_mean(model, term):
    fit = model(f"y ~ {term}", {"y": [0, 1, 0, 1, 1, 0, 1, 0], "inc": [1, 2, 3, 4, 5, 6, 7, 2]})
    assert_array_equal(np.isnan(fit.predict({"inc": [0, np.inf, 3]})), [True, True, False])
    assert np.isnan([fit.predict({"inc": value}) for value in (0, np.inf)]).all()


def test_a_prediction_has_no_robust_error_where_a_coefficient_would_have_none():
    arm = np.repeat(list("abc"), 8)
    fit = fr.lpm("y ~ arm", {"arm": arm, "y": (arm == "c") & (NOISE > 0)})
    assert_array_equal(
        np.isnan(fit.predict({"arm": list("abc")}, "confidence")["std_error"]), [True, True, False]
    )
    fit = fr.ols("y ~ own", {"y": NOISE, "own": UNIT == 0, "unit": UNIT}, cluster="unit")
    assert_array_equal(
        np.isnan(fit.predict({"own": [False, True]}, "confidence")["std_error"]), [False, True]
    )


def sparse_design(seed, model):
    """Two factors with some empty cells, a trait of the first, and a free regressor."""
    rng = np.random.default_rng(seed)
    cells = [
        cell
        for cell in itertools.product("pqr", "uvw")
        if cell[0] == "p" or cell[1] == "u" or rng.random() < 0.5
    ]
    data = pd.DataFrame(np.repeat(cells, 30, axis=0), columns=["a", "b"])
    data["trait"], data["x"] = data.a.map({"p": 0.3, "q": 1.1, "r": 7.0}), rng.normal(size=len(data))
    data["w"], y = rng.uniform(0.5, 2, len(data)), data.x + rng.normal(size=len(data)) * 3
    return data.assign(y=y if model is fr.ols else y > 0)


@pytest.mark.parametrize("model", [fr.ols, fr.logit])
@pytest.mark.parametrize("seed", range(6))
def test_nothing_depends_on_bases_or_on_the_order_of_terms_or_rows(model, seed):
    data, rng = sparse_design(seed, model), np.random.default_rng(seed)
    new = pd.DataFrame(
        itertools.product("pqr", "uvw", [0.3, 1.1, 7.0], [0.5]), columns=["a", "b", "trait", "x"]
    )
    # An independent answer: a row is determined if it lies in the span of the fitted rows.
    matrix = fr.design_matrix("~ a*b + trait + x", pd.concat([data, new]).drop(columns=["y", "w"]))[0]
    old, rank = matrix[: len(data)], np.linalg.matrix_rank(matrix[: len(data)])
    determined = [np.linalg.matrix_rank(np.vstack([old, row])) == rank for row in matrix[len(data) :]]
    results = []
    for _ in range(5):
        terms = rng.permutation(
            [f"C(a, ref='{rng.choice(list('pqr'))}')*C(b, ref='{rng.choice(list('uvw'))}')", "trait", "x"]
        )
        rows = data.iloc[rng.permutation(len(data))]
        fit = model(f"y ~ {' + '.join(terms)}", rows, weights=rows.w * 10.0 ** rng.integers(-6, 6))
        predicted, effects = fit.predict(new, "confidence"), fit.marginal_effects(variables=["x", "trait"])
        assert_array_equal(np.isfinite(predicted["estimate"]), determined)
        assert_array_equal(np.isfinite(effects["estimate"]), [True, False])
        results.append([np.append(predicted[name], effects[name]) for name in ("estimate", "std_error")])
    for result in results[1:]:
        assert_allclose(result, results[0], 1e-7)


def test_a_column_that_is_twice_another_leaves_the_other_effects_alone():
    data = sparse_design(0, fr.logit).assign(z=lambda d: d.w * 100, twice=lambda d: d.w * 200)
    both, one = fr.logit("y ~ x + z + twice + a", data), fr.logit("y ~ x + z + a", data)
    for term in "x", "a":
        assert_allclose(effect(both, term), effect(one, term), 1e-9)
    assert np.isnan([effect(both, "z"), effect(both, "twice")]).all()


def test_scikit_learn_scores_every_row():
    from fastreg.sklearn import LinearRegression

    X = np.column_stack([NOISE, np.zeros(24)])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = LinearRegression().fit(X, 2 * NOISE + 1)
    assert caught[0].category is fr.CollinearityWarning
    assert_allclose(model.predict([[1, 5]]), 3)
