"""A scan gives each candidate the single fit on the rows where it is present."""

import pickle
import tracemalloc
import warnings
from types import SimpleNamespace

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from pyarrow import dataset
from scipy import sparse
from support import assert_same_fit, exact_ols, simulated

import fastreg as fr
from fastreg.batch import scan, scanning
from fastreg.inference.distributions import neg_log10_two_sided

MODELS = ["ols", "logit", "probit", "poisson"]
S = fr.Status


def study(n=700, m=37, model="ols", p=3, missing=0.03, seed=0):
    """Covariates, a response, and genotypes in which −9 is missing."""
    rng = np.random.default_rng([seed, n, m])
    X, y = simulated(n, p, "ols" if model == "poisson" else model, seed)
    G = rng.binomial(2, rng.uniform(0.1, 0.5, m), (n, m)).astype(np.int8)
    G[rng.random((n, m)) < missing * (np.arange(m) % 2)] = -9
    return X, rng.poisson(np.exp(y / 3)) if model == "poisson" else y, G


def with_nan(G):
    return np.where(G == -9, np.nan, G)


def singles(X, y, G, model="ols", **options):
    """The last coefficient of each single fit."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fits = [getattr(fr, model)(np.c_[X, g], y, missing="drop", **options) for g in with_nan(G).T]
    last = {name: np.array([getattr(fit, name)[-1] for fit in fits]) for name in ("params", "bse", "pvalues")}
    return SimpleNamespace(**last, nobs=[fit.nobs for fit in fits])


def assert_singles(found, expected, tolerance=1e-8):
    assert_same_fit(found, expected, tolerance)
    np.testing.assert_allclose(found.pvalues, expected.pvalues, 1e-6)
    np.testing.assert_array_equal(found.nobs, expected.nobs)


def assert_identical(found, expected):
    for name in "params", "bse", "nobs", "status":
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize("model", MODELS)
def test_each_result_is_statsmodels_fit_on_the_rows_present(model, isa):
    X, y, G = study(model=model, m=9)
    result = scan(X, y, candidates=G, na=-9, model=model)
    kind = {"ols": sm.OLS, "logit": sm.Logit, "probit": sm.Probit, "poisson": sm.Poisson}[model]
    options = {} if model == "ols" else {"disp": 0, "tol": 1e-13}
    for j, g in enumerate(G.T):
        fit = kind(y[g != -9], sm.add_constant(np.c_[X, g][g != -9])).fit(
            cov_type="HC0" if model == "poisson" else "nonrobust", **options
        )
        error = fit.bse[-1] * (np.sqrt(fit.nobs / fit.df_resid) if model == "poisson" else 1)
        assert result.params[j] == pytest.approx(fit.params[-1], abs=1e-8 * error)
        assert (result.bse[j], result.nobs[j], result.status[j]) == (
            pytest.approx(error, 1e-8),
            fit.nobs,
            S.OK,
        )
        if model != "poisson":
            np.testing.assert_allclose(result.conf_int(0.1)[j], fit.conf_int(0.1)[-1], 1e-6)


@pytest.mark.parametrize("seed", range(24))
def test_random_studies_equal_their_single_fits(seed):
    rng = np.random.default_rng(seed)
    n, p, model = rng.choice([90, 256, 513, 3000]), rng.choice([1, 2, 7, 13]), MODELS[seed % len(MODELS)]
    X, y, G = study(n + 30 * p, rng.integers(1, 20), model, p, rng.choice([0, 0.01, 0.6]), seed)
    options = {"intercept": seed % 7 > 1, "vcov": rng.choice([None, "classical", "HC3"])}
    if seed % 5 < 2:
        options["weights"] = rng.uniform(0.2, 3, len(y)) * (rng.random(len(y)) > 0.1)
    X[rng.random(len(y)) < 0.02 * (seed % 2), 0] = np.nan
    found = scan(X, y, candidates=G, na=-9, model=model, missing="drop", **options)
    assert_singles(found, singles(X, y, G, model, **options))


def test_more_covariates_than_the_leaves_factorise():
    X, y, G = study(900, 5, p=70)
    assert_singles(scan(X, y, candidates=G, na=-9), singles(X, y, G))


def memory_map(G, folder):
    path = folder / f"{G.size}.npy"  # Windows will not overwrite a file that is mapped.
    np.save(path, G)
    return np.load(path, mmap_mode="r")


FORMS = {
    "F": lambda G, _: (np.asfortranarray(G), -9),
    "strided": lambda G, _: (np.repeat(G, 2, axis=1)[::-1].copy()[::-1, ::2], -9),
    "uint8": lambda G, _: (G.view(np.uint8), 247),
    "int32": lambda G, _: (G.astype(np.int32), -9),
    "big-endian": lambda G, _: (G.astype(">i2"), -9),
    "float16": lambda G, _: (with_nan(G).astype(np.float16), None),
    "float32": lambda G, _: (np.where(G == -9, -99.9, G).astype(np.float32), -99.9),
    "float32 F": lambda G, _: (np.asfortranarray(with_nan(G), np.float32), None),
    "float64": lambda G, _: (with_nan(G), None),
    "float64 F": lambda G, _: (np.asfortranarray(G, float), -9),
    "masked": lambda G, _: (np.ma.masked_equal(G, -9), None),
    "memory map": lambda G, folder: (memory_map(G, folder), -9),
    "lists": lambda G, _: (np.where(G == -9, None, G).tolist(), None),
    "sparse": lambda G, _: (sparse.csr_array(G), -9),
    "pandas": lambda G, _: (pd.DataFrame(with_nan(G)).astype("Int8"), None),
    "polars": lambda G, _: (pl.DataFrame(G), -9),
    "pyarrow": lambda G, _: (pa.table({f"v{j}": pa.array(g, mask=g == -9) for j, g in enumerate(G.T)}), None),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", ["ols", "logit"])
def test_every_type_and_layout_gives_the_same_bits(form, model, tmp_path, isa):
    X, y, G = study(model=model)
    candidates, na = FORMS[form](G, tmp_path)
    found = scan(X, y, candidates=candidates, na=na, model=model)
    assert_identical(found, scan(X, y, candidates=G, na=-9, model=model))


@pytest.mark.parametrize("model", MODELS)
def test_threads_and_blocks_change_no_bit(model, monkeypatch):
    X, y, G = study(600, 300, model)
    expected = scan(X, y, candidates=G, na=-9, model=model, threads=3)
    monkeypatch.setattr(scanning, "BLOCK_VALUES", 1)
    assert_identical(scan(X, y, candidates=G, na=-9, model=model, threads=1), expected)


@pytest.mark.parametrize("model", MODELS)
def test_a_candidate_without_an_estimate_gets_its_status(model):
    X, y, G = study(model=model, m=1)
    n, gap = len(y), np.where(np.arange(len(y)) % 7, 0, np.nan)
    cases = [
        (G[:, 0], S.OK),
        (np.zeros(n), S.COLLINEAR),
        (0.1 + gap, S.COLLINEAR),
        (X[:, 0] - 3 * X[:, 1] + gap, S.COLLINEAR),
        (np.full(n, np.nan), S.TOO_FEW_ROWS),
        (np.where(np.arange(n) < 3, X[:, 0] ** 2, np.nan), S.TOO_FEW_ROWS),
        (np.where(np.arange(n) == 5, np.inf, G[:, 0]), S.NONFINITE),
    ]
    if model != "ols":
        rare = (y == 0) & (np.arange(n) < 20)
        cases += [(rare, S.SEPARATED), (rare + X[:, 0] + gap, S.SEPARATED), (2 - rare + gap, S.SEPARATED)]
    columns, statuses = zip(*cases, strict=True)
    result = scan(X, y, candidates=np.column_stack(columns), model=model)
    assert list(map(S, result.status)) == list(statuses)
    for values in result.params, result.bse, result.pvalues, result.neg_log10_p:
        assert np.isfinite(values[0])
        assert np.isnan(values[1:]).all()
    assert result.nobs[:6].tolist() == [n, n, n - 100, n - 100, 0, 3]
    assert "COLLINEAR" in repr(result)


def test_a_float32_candidate_is_collinear_at_its_own_precision():
    X, y, _ = study()
    assert scan(X, y, candidates=X.sum(axis=1, keepdims=True).astype(np.float32)).status[0] == S.COLLINEAR


@pytest.mark.parametrize("model", ["logit", "probit"])
def test_firth_refits_the_separated_candidates_alone(model):
    X, y, G = study(model=model, m=4)
    G[:, 2] = (y == 1) & (np.arange(len(y)) < 9)
    G[-5:, 2] = -9
    result = scan(X, y, candidates=G, na=-9, model=model, firth=True)
    assert (result.firth.tolist(), result.status.any()) == ([False, False, True, False], False)
    plain, penalised = singles(X, y, G[:, :2], model), singles(X, y, G[:, 2:3], model, firth=True)
    np.testing.assert_allclose(result.params[:3], [*plain.params, *penalised.params], 1e-8)
    np.testing.assert_allclose(result.bse[:3], [*plain.bse, *penalised.bse], 1e-8)


@pytest.mark.parametrize("options", [{}, {"vcov": "HC0"}, {"counts": np.arange(700) % 3}])
@pytest.mark.parametrize("carriers", [1, 9])
def test_firth_candidates_have_the_tests_of_their_single_fits(carriers, options):
    X, y, G = study(model="logit", m=3)
    G[:, 2] = np.isin(np.arange(700), np.flatnonzero(y * (np.arange(700) % 3))[:carriers])
    result = scan(X, y, candidates=G, na=-9, model="logit", firth=True, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fits = [
            fr.logit(np.c_[X, g], y, missing="drop", firth=j == 2, **options)
            for j, g in enumerate(with_nan(G).T)
        ]
        expected = np.array([[fit.bse[-1], fit.pvalues[-1], *fit.conf_int()[-1]] for fit in fits])
    table = result.tidy()
    np.testing.assert_allclose(np.c_[result.bse, result.pvalues, result.conf_int()], expected, 1e-6)
    np.testing.assert_allclose(
        np.c_[table["p_value"], table["conf_low"], table["conf_high"]], expected[:, 1:], 1e-6
    )
    np.testing.assert_allclose(10**-result.neg_log10_p, expected[:, 1], 1e-6)
    assert options or np.isnan(result.conf_int(0.1)[:, 0]).tolist() == [False, False, True]


def test_covariates_that_separate_are_an_error_unless_firth():
    X, y, G = study(model="logit", m=2)
    X[:, 0] = y * (np.arange(len(y)) < 20)
    with pytest.raises(fr.SeparationError, match="'x1'"):
        scan(X, y, candidates=G, na=-9, model="logit")
    found = scan(X, y, candidates=G, na=-9, model="logit", firth=True)
    assert_singles(found, singles(X, y, G, "logit", firth=True))


@pytest.mark.parametrize("model", MODELS)
def test_a_level_that_a_candidate_s_gaps_remove_costs_no_degree_of_freedom(model):
    X, y, G = study(model=model, m=2)
    X[:, 0] = np.arange(len(y)) < 30
    G[:30, 0] = -9
    result = scan(X, y, candidates=G, na=-9, model=model)
    assert_singles(result, singles(X, y, G, model))
    assert (result.status.any(), result.nobs[0] - result.df_resid[0]) == (False, 4)


@pytest.mark.parametrize("model", MODELS[1:])
def test_gaps_that_make_a_covariate_separate_give_what_the_single_fit_gives(model):
    X, y, G = study(model=model, m=1)
    X[:, 0] = np.arange(len(y)) < 30
    G[:30][y[:30] > 0] = -9
    result = scan(X, y, candidates=G, na=-9, model=model)
    if model == "poisson":
        assert_singles(result, singles(X, y, G, model))
    else:
        assert result.status[0] == S.SEPARATED


@pytest.mark.parametrize("n", [40, 700])
@pytest.mark.parametrize("model", ["ols", "poisson"])
def test_a_robust_error_that_rests_on_one_row_is_nan_as_in_the_single_fit(model, n):
    X, y, _ = study(n, model=model)
    y[:3], row = (2, 7, 3), np.arange(n)
    X[:, 0] = row % 2
    G = np.column_stack([row == 0, row != 1, X[:, 0] + (row == 0), row < 3])
    result = scan(X, y, candidates=G, model=model, vcov="HC1")
    assert np.isnan(result.bse).tolist() == [True, True, True, False]
    assert_singles(result, singles(X, y, G, model, vcov="HC1"))
    assert np.isnan(scan(X, y, candidates=G, model=model, vcov="HC3").bse).tolist() == [
        True,
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("model", MODELS)
def test_counts_are_repeated_rows_and_the_scale_of_weights_does_not_matter(model):
    X, y, G = study(model=model, m=6)
    G[:, 0] = np.where(G[:, 1] == -9, -9, 1)
    counts, options = np.arange(len(y)) % 4, {"na": -9, "model": model}
    repeated = scan(X.repeat(counts, 0), y.repeat(counts), candidates=G.repeat(counts, 0), **options)
    assert_singles(scan(X, y, candidates=G, counts=counts, **options), repeated)
    weighted = scan(X, y, candidates=G, weights=counts, **options)
    for factor in 1e-20, 1e20:
        assert_singles(scan(X, y, candidates=G, weights=factor * counts, **options), weighted)


@pytest.mark.parametrize("information", ["observed", "expected"])
def test_a_fractional_response_has_the_single_fit_s_robust_errors(information):
    X, y, G = study(m=4)
    shares = 1 / (1 + np.exp(-y))
    found = scan(X, shares, candidates=G, na=-9, model="probit", information=information)
    assert_singles(found, singles(X, shares, G, "probit", information=information))


@pytest.mark.parametrize("model", MODELS)
def test_strong_rare_and_correlated_candidates_beside_collinear_covariates(model):
    X, y, G = study(2000, 1, model)
    noise = np.random.default_rng(3).normal(size=len(y))
    rare = np.isin(np.arange(len(y)), [*np.flatnonzero(y > 0)[:9], np.flatnonzero(y <= 0)[0]])
    G = np.column_stack([y + noise / 2, X[:, 0] + noise / 30, X[:, 0] + noise / 1e4, rare, 1e6 + G, noise**5])
    X = np.c_[X, X[:, 0] - X[:, 1]]
    with pytest.warns(fr.CollinearityWarning, match="'x4'"):
        assert_singles(scan(X, y, candidates=G, model=model), singles(X, y, G, model))


HARD = {
    "large candidate": lambda X, y, g, noise: (X, y, g + 1e9),
    "large response": lambda X, y, g, noise: (X, y + 1e10, g),
    "nearly collinear": lambda X, y, g, noise: (X, y, X[:, 0] + 1e-6 * g),
    "fairly collinear": lambda X, y, g, noise: (X, y, X[:, 0] + 0.03 * g),
    "candidate explains all": lambda X, y, g, noise: (X, g + 1e-7 * noise, g),
    "covariates explain all": lambda X, y, g, noise: (X, X[:, 0] + 1e-9 * y, g),
    "polynomial": lambda X, y, g, noise: (np.vander(X[:, 0] + 20, 6, True)[:, 1:], y, g),
    "outlier in a gap": lambda X, y, g, noise: (X, np.r_[1e9, y[1:]], g),
    "leverage in a gap": lambda X, y, g, noise: (np.r_[1e7 * X[:1], X[1:]], y, g),
    "tiny": lambda X, y, g, noise: (X, 1e-100 * y, 1e20 * g),
}


@pytest.mark.parametrize("case", HARD)
def test_hard_data_keeps_ten_digits(case):
    X, y, G = study(2000, 1)
    X, y, g = HARD[case](X, y, G[:, 0] * 1.0, np.sin(np.arange(2000.0)))
    result = scan(X, y, candidates=np.c_[g, np.r_[np.nan, g[1:]]])
    for j in 0, 1:
        params, bse, _ = exact_ols(np.c_[X, g][j:], y[j:])
        assert result.params[j] == pytest.approx(params[-1], rel=1e-10, abs=1e-10 * bse[-1])
        assert result.bse[j] == pytest.approx(bse[-1], rel=1e-8, abs=0)


def test_many_responses_are_each_fitted_on_their_own_rows(isa):
    X, y, G = study(m=5)
    Y = y[:, None] + np.random.default_rng(1).normal(size=(len(y), 13))
    Y[:40, [1, 4]], Y[::3, 2], Y[:, 10], Y[7, 11], Y[:, 12] = np.nan, np.nan, np.nan, np.inf, 2.5
    result = scan(X, Y, candidates=G, na=-9)
    assert result.neg_log10_p.shape == result.status.shape == result.conf_int().shape[:2] == (5, 13)
    for j in range(10):
        own = {name: getattr(result, name)[:, j] for name in ("params", "bse", "pvalues", "nobs")}
        assert_singles(SimpleNamespace(**own), singles(X, Y[:, j], G))
    assert result.status[0, 10:].tolist() == [S.TOO_FEW_ROWS, S.NONFINITE, S.OK]
    assert np.isnan(result.pvalues[:, 10:]).all()
    with pytest.raises(fr.DataError, match=r"response 1 is missing \(NaN\) in row 0"):
        scan(X, Y, candidates=G, missing="raise")


@pytest.mark.parametrize("model", MODELS)
def test_a_formula_drops_its_own_missing_rows_and_keeps_the_candidates_in_line(model):
    X, y, G = study(model=model, m=3)
    d = pd.DataFrame(
        {"y": y, "x": X[:, 0], "site": [f"s{i % 12}" for i in range(len(y))], "e": np.exp(X[:, 1] / 9)}
    )
    d.loc[::50, "x"], d.loc[3, "site"] = np.nan, None
    formula = "y ~ x + I(x**2) + site" + " + offset(log(e))" * (model == "poisson")
    result = scan(formula, d, candidates=G, na=-9, model=model)
    for j, g in enumerate(with_nan(G).T):
        fit = getattr(fr, model)(formula + " + g", d.assign(g=g))
        assert (result.params[j], result.bse[j]) == pytest.approx((fit.params["g"], fit.bse["g"]), 1e-8)
        assert result.nobs[j] == fit.nobs


def test_a_poisson_scan_takes_an_exposure_and_drops_the_rows_that_a_covariate_separates():
    X, y, G = study(model="poisson", m=3)
    d = {"y": y, "x": X[:, 0], "e": np.exp(X[:, 1] / 9), "site": np.arange(len(y)) % 12}
    y[d["site"] == 5], y[1] = 0, 4
    G[:, 0], G[:, 2] = np.arange(len(y)) == 1, d["site"] == 5
    with pytest.warns(fr.SeparationWarning, match="site"):
        result = scan(formula="y ~ x + C(site)", data=d, candidates=G, na=-9, model="poisson", exposure="e")
    assert result.status.tolist() == [S.OK, S.OK, S.COLLINEAR]
    for j, g in enumerate(with_nan(G).T[:2]):
        with pytest.warns(Warning, match="site|one row"):
            fit = fr.poisson("y ~ x + C(site) + g", d | {"g": g}, exposure="e")
        found = result.params[j], result.bse[j], result.nobs[j]
        np.testing.assert_allclose(found, (fit.params["g"], fit.bse["g"], fit.nobs), 1e-8)


@pytest.mark.parametrize("model", MODELS)
def test_heavy_tailed_candidates_keep_the_digits_of_their_robust_errors(model):
    X, y, _ = study(1500, model=model, p=1)
    G = np.random.default_rng(4).standard_cauchy((len(y), 40))
    found = scan(X, y, candidates=G, model=model, vcov="HC0")
    # A single fit takes its Hessian before its last step, which here moves the eighth digit.
    assert_singles(found, singles(X, y, G, model, vcov="HC0"), 1e-7)


def test_frames_name_the_candidates_and_the_responses():
    X, y, G = study(m=2, missing=0)
    Y, named = pd.DataFrame({"bmi": y, "ldl": y + G[:, 1]}), pd.DataFrame(G, columns=["rs1", "rs2"])
    result = pickle.loads(pickle.dumps(scan("~ x", Y, data={"x": X[:, 0]}, candidates=named)))
    assert_identical(result, scan(X[:, :1], Y.to_numpy(), candidates=G))
    best = result.top(1)
    assert (best["candidate"][0], best["response"][0], best["estimate"][0]) == (
        "rs2",
        "ldl",
        result.params[1, 1],
    )
    assert (
        result.to_pandas()["response"].tolist()
        == result.to_polars()["response"].to_list()
        == ["bmi", "ldl"] * 2
    )


def test_no_covariates():
    _, y, G = study(m=3)
    assert_singles(scan(None, y, candidates=G, na=-9), singles(np.empty((len(y), 0)), y, G))


@pytest.mark.parametrize("df", [1, 3, 40, 2000, 1e6, np.inf])
def test_neg_log10_p_is_exact_where_p_underflows(df):
    sizes = np.array([0.5, 8, 36, 38, 39, 60, 1e3, 1e9, 1e150])
    found = neg_log10_two_sided(-sizes, np.full(len(sizes), df))
    with mpmath.workdps(40):
        for t, value in zip(map(mpmath.mpf, sizes.tolist()), found, strict=True):
            if df == np.inf:
                log_p = mpmath.log(mpmath.erfc(t / mpmath.sqrt(2)))
            else:  # The density at t, times the integral of its ratio to that.
                v = mpmath.mpf(df)
                step = (v + t * t) / ((v + 1) * t)
                tail = mpmath.quad(
                    lambda u, t=t, v=v, step=step: (
                        ((v + (t + step * u) ** 2) / (v + t * t)) ** (-(v + 1) / 2)
                    ),
                    [0, 1, 10, mpmath.inf],
                )
                log_p = mpmath.log(2 * step * tail / mpmath.sqrt(v) / mpmath.beta(v / 2, 0.5))
                log_p -= (v + 1) / 2 * mpmath.log1p(t * t / v)
            assert value == pytest.approx(float(-log_p / mpmath.log(10)), 1e-11)


def test_a_strong_candidate_has_a_p_of_zero_and_a_finite_logarithm():
    X, y, G = study(m=2, missing=0)
    result = scan(X, y + 20 * G[:, 0], candidates=G)
    assert (result.pvalues[0], 400 < result.neg_log10_p[0] < 1000) == (0, True)
    assert result.neg_log10_p[1] == pytest.approx(-np.log10(result.pvalues[1]))


@pytest.mark.parametrize("form", ["float32 F", "masked", "memory map", "big-endian"])
def test_extra_memory_grows_with_the_results_alone(form, tmp_path, monkeypatch):
    monkeypatch.setattr("fastreg.data.candidates.COPIED_VALUES", 100_000)
    X, y, G = study(2000, 200)
    peaks = []
    for repeats in 1, 10:
        candidates, na = FORMS[form](np.tile(G, repeats), tmp_path)
        tracemalloc.start()
        scan(X, y, candidates=candidates, na=na)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 150 * 1800


def test_progress_counts_the_candidates(capsys):
    X, y, G = study(m=120)
    scan(X, y, candidates=G, progress=True)
    assert "120/120" in capsys.readouterr().err


def test_bad_input_is_named():
    X, y, G = study(m=3)
    shuffled = pd.DataFrame(G).sample(frac=1, random_state=0)
    for error, message, arguments in [
        (fr.DataError, "transpose", {"candidates": G.T}),
        (fr.DataError, r"shape \(700,\)", {"candidates": G[:, 0]}),
        (fr.DataError, r"shape \(700, 0\)", {"candidates": G[:, :0]}),
        (
            fr.DataError,
            "cannot occur in candidates of type uint8",
            {"candidates": G.view(np.uint8), "na": -9},
        ),
        (fr.DataError, r"candidates\[:, 0\]", {"candidates": np.full((700, 1), "AA")}),
        (fr.DataError, "index of 'candidates'", {"candidates": shuffled, "y": pd.Series(y)}),
        (fr.DataError, "row 0", {"y": np.r_[np.nan, y[1:]]}),
        (fr.DataError, "one column", {"y": np.c_[y, y] > 0, "model": "logit"}),
        (fr.DataError, "0/1", {"model": "logit"}),
        (ValueError, "fixed effects", {"X": "y ~ x | g", "y": {"y": y, "x": X[:, 0], "g": y > 0}}),
        (TypeError, "offset", {"offset": y}),
        (TypeError, "na must be", {"na": "NA"}),
        (ValueError, "model must be", {"model": "cox"}),
        (ValueError, "firth= is for", {"firth": True}),
        (ValueError, "HAC", {"vcov": "HAC"}),
        (ValueError, "threads", {"threads": 0}),
    ]:
        with pytest.raises(error, match=message):
            scan(**{"X": X, "y": y, "candidates": G} | arguments)


@pytest.fixture
def ax():
    from matplotlib.figure import Figure

    return Figure().subplots()


def test_the_qq_plot_pairs_each_p_value_with_its_rank(ax):
    X, y, G = study(m=50)
    G[:, 0] = 1
    result = scan(X, np.c_[y, y**2], candidates=G, na=-9)
    expected, observed = fr.plot.qq(result, response=1, ax=ax).lines[-1].get_data()
    np.testing.assert_allclose(10**-observed, np.sort(result.pvalues[1:, 1]))
    np.testing.assert_allclose(10**-expected, np.arange(1, 50) / 50)
    with pytest.raises(fr.DataError, match="choose one of 0, 1"):
        fr.plot.qq(result, ax=ax)


def test_the_manhattan_plot_lays_chromosomes_end_to_end_and_thins_only_crowds(ax):
    X, y, G = study(40, 30_000, missing=0)
    result = scan(X, y, candidates=G)
    chromosome, position = np.repeat(["2", "10", "X"], 10_000), np.tile(np.arange(10_000) * 7 + 500, 3)
    *runs, line = fr.plot.manhattan(result, chromosome, position, threshold=1e-6, ax=ax).lines
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "10", "X"]
    assert runs[0].get_xdata().max() < runs[1].get_xdata().min() < runs[2].get_xdata().min()
    heights = np.concatenate([run.get_ydata() for run in runs])
    assert len(heights) < 30_000
    assert set(result.top(20)["neg_log10_p"]) <= set(heights)
    assert line.get_ydata()[0] == 6
    with pytest.raises(fr.DataError, match="position"):
        fr.plot.manhattan(result, chromosome, position[1:], ax=ax)


def test_a_lazy_table_is_refused_by_name():
    X, y, G = study(m=2)
    with pytest.raises(fr.DataError, match="collect it first"):
        scan("y ~ x", dataset.dataset(pa.table({"x": X[:, 0], "y": y})), candidates=G)
