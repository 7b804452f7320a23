import io

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import dataset

import fastreg as fr

PANEL = dataset("wagepan").sample(frac=1, random_state=0)
FORMULA = "lwage ~ educ + union"
PERIODS = [smf.ols(FORMULA, rows).fit() for _, rows in PANEL.groupby("year")]
PATHS = np.array([period.params for period in PERIODS])


@pytest.mark.parametrize("lags", [0, 1, 3])
def test_it_is_the_mean_of_the_periods_with_its_error(lags):
    fit = fr.fama_macbeth(FORMULA, PANEL, time="year", lags=lags)
    options = {"cov_type": "HAC", "cov_kwds": {"maxlags": lags, "use_correction": True}, "use_t": True}
    for name, path in zip([*fit.names, None], [*PATHS.T, PATHS[:, 1] - PATHS[:, 2]], strict=True):
        mean = sm.OLS(path, np.ones(8)).fit(**options)
        if name is None:
            assert_allclose(fit.t_test("educ = union").pvalue, mean.pvalues[0])
        else:
            found = [fit.params[name], fit.bse[name], fit.pvalues[name]]
            assert_allclose(found, [*mean.params, *mean.bse, *mean.pvalues])
    assert_allclose(fit.periods.params, PATHS)
    assert_allclose(fit.rsquared, np.mean([period.rsquared for period in PERIODS]))
    assert_allclose(fit.fvalue, fit.f_test("educ = union = 0").statistic)


def test_it_prints_compares_predicts_and_saves():
    fit, file = fr.fama_macbeth(FORMULA, PANEL, time="year"), io.StringIO()
    assert "Fama-MacBeth (8 periods)" in str(fit.summary())
    assert "AIC" not in str(fit.summary())
    assert "Fama-MacBeth" in str(fr.compare([fit, fr.ols(FORMULA, PANEL)]))
    assert_allclose(fit.predict({"educ": 12, "union": 1}), PATHS.mean(axis=0) @ [1, 12, 1])
    fit.save(file)
    assert str(fr.load(io.StringIO(file.getvalue())).summary()) == str(fit.summary())
    with pytest.raises(fr.DataError, match="does not apply"):
        _ = fit.aic


def test_a_coefficient_comes_from_the_periods_that_determine_it():
    data = PANEL[(PANEL["year"] != 1980) | (PANEL["union"] == 0)]
    fit = fr.fama_macbeth(FORMULA, data, time="year")
    assert_allclose(
        [fit.params["union"], fit.bse["union"]], [PATHS[1:, 2].mean(), PATHS[1:, 2].std(ddof=1) / 7**0.5]
    )
    assert fit.df_inference == 6
    with pytest.warns(fr.CollinearityWarning, match="'Intercept', 'year'"):
        fit = fr.fama_macbeth(FORMULA + " + year", PANEL, time="year")
    assert_allclose(fit.params, [np.nan, *PATHS.mean(axis=0)[1:], np.nan])
    assert np.isnan(fit.predict(PANEL[:3])).all()
    assert "educ" in str(fit.summary())


def test_bad_input_is_refused():
    with pytest.raises(fr.DataError, match="'educ' is infinite"):
        fr.fama_macbeth(
            FORMULA, PANEL.assign(educ=np.where(PANEL["nr"] == 13, np.inf, 1.0 * PANEL["educ"])), time="year"
        )
    with pytest.raises(fr.DataError, match="needs two"):
        fr.fama_macbeth(FORMULA, PANEL[PANEL["year"] == 1980], time="year")
    with pytest.raises(fr.DataError, match="lags=8"):
        fr.fama_macbeth(FORMULA, PANEL, time="year", lags=8)
