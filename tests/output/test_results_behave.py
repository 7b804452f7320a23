"""Results do what they look like they do."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from tests.support import dataset, wages

WAGES, MROZ = wages(), dataset("mroz")
FIT = fr.ols("lwage ~ educ + kids", WAGES)
LOGIT = fr.logit("inlf ~ educ + C(city)", MROZ)


def test_arrays_index_by_name():
    limits, matrix = FIT.conf_int(), FIT.cov_params()
    assert_array_equal(limits["educ"], np.asarray(limits)[1])
    assert_array_equal(limits[["kids[1]", "educ"]], np.asarray(limits)[[2, 1]])
    assert limits["educ", 1] == limits[1, 1]
    assert matrix["educ", "kids[1]"] == matrix["educ"]["kids[1]"] == matrix[1, 2]
    assert_array_equal(matrix[["educ", "kids[1]"]], matrix[1:3, 1:3])
    assert_array_equal(matrix[["educ", "kids[1]"], ["educ", "kids[1]"]], matrix[1:3, 1:3])
    for values in FIT.params, FIT.bse, limits, matrix:
        assert "educ" in values
        assert "exper" not in values
        assert type(values * 2) is np.ndarray
        assert repr(pickle.loads(pickle.dumps(values))) == repr(copy.deepcopy(values)) == str(values)
    assert FIT.params[1] in FIT.params
    assert isinstance(FIT.params["educ"], float)
    with pytest.raises(KeyError, match="no names"):
        limits[0, "educ"]
    batch = fr.batch.ols("lwage ~ educ", WAGES, by="kids")
    assert_array_equal(batch.conf_int()["educ"], batch.conf_int()[:, 1])


def test_arrays_print_their_names():
    fit = fr.ols("y ~ x", {"y": [1, 3, 5, 7.0], "x": [0, 1, 2, 3]})
    assert str(fit.params) == "Intercept  1.\nx          2."
    header, _, educ, *_ = (line.split() for line in repr(FIT.conf_int()).splitlines())
    assert (header, educ[0]) == (["low", "high"], "educ")
    assert_allclose([float(cell) for cell in educ[1:]], FIT.conf_int()[1], 1e-6)
    assert repr(FIT.cov_params()).splitlines()[0].split() == FIT.names
    X = np.random.default_rng(0).normal(size=(100, 70))
    assert len(repr(fr.ols(X[:, 1:], X[:, 0]).cov_params()).splitlines()) == 22


def test_a_table_makes_a_frame():
    for table in FIT.tidy(), FIT.marginal_effects(), FIT.anova():
        frame = pd.DataFrame(table)
        assert list(frame) == table.columns
        assert frame["term"].tolist() == table["term"].tolist()
    table["double"] = 2 * table["df"]
    assert table.columns[-1] == "double"
    with pytest.raises(fr.DataError, match="same length"):
        table["short"] = [1]


def test_compare_takes_effects_and_ratios():
    effects, ratios = LOGIT.marginal_effects(), LOGIT.odds_ratios(0.1)
    comparison = fr.compare([LOGIT, effects, ratios], keep=["city", "educ"], stats=["nobs"])
    assert comparison.terms == ["city[1]", "educ"]
    rows = comparison.table(decimals=3).to_pandas().to_numpy()
    assert rows[1, 1:].tolist() == ["Coefficients", "Average marginal effects", "Odds ratios"]
    assert rows[4, 1:].tolist() == [
        f"{v:.3f}" for v in (LOGIT.params[1], effects["estimate"][0], ratios["estimate"][1])
    ]
    assert rows[5, 2] == f"({effects['std_error'][0]:.3f})"
    assert rows[5, 3] == f"[{ratios['conf_low'][1]:.3f}, {ratios['conf_high'][1]:.3f}]"
    assert "90% intervals are in brackets in (3)" in repr(comparison)
    assert fr.compare(effects[1:]).terms == ["city[1]"]


def test_decimals_are_fixed_in_every_printout():
    table = fr.Table({"estimate": [1234.5678, 0.00004], "p_value": [0.0456, 1e-9]})
    assert table.to_text(decimals=3).split()[-4:] == ["1234.568", "0.046", "0.000", "<0.001"]
    test = FIT.t_test("educ")
    assert f" {test.statistic:.2f}\n" in test.to_text(decimals=2)
    assert f"${FIT.llf:.2f}$" in FIT.summary().to_latex(decimals=2)
    with pytest.raises(ValueError, match="decimals"):
        table.to_html(decimals=-1)


def test_only_labels_marked_as_latex_are_not_escaped():
    beta, fits = fr.Latex(r"$\beta_1$", "<beta>"), [fr.ols("lwage ~ educ | kids", WAGES, vcov="HC1"), FIT]
    comparison = fr.compare(
        fits,
        labels=[beta, "5%"],
        rename={"educ": beta, "kids": beta},
        rows={beta: [beta, "a_b"]},
        title=beta,
        notes=beta,
    )
    latex = comparison.to_latex()
    assert latex.count(r"$\beta_1$") == 8
    assert all(text in latex for text in (r"5\%", r"a\_b", r"$\beta_1$ fixed effects"))
    assert comparison.to_html().count("&lt;beta&gt;") == 8
    assert pickle.loads(pickle.dumps(beta)).source == beta.source


def bars(ax, i=0):
    """The points of one series, and the ends of their intervals."""
    points, _, (lines,) = ax.containers[i]
    return points.get_xydata(), np.array(lines.get_segments())


def test_the_plot_of_coefficients_takes_ratios_and_chooses_rows_as_compare_does():
    ratios = LOGIT.odds_ratios()
    ax = fr.plot.coefficients(ratios)
    assert ax.get_xscale() == "log"
    assert_allclose(bars(ax)[1][:, :, 0].T, [ratios["conf_low"][1:], ratios["conf_high"][1:]])
    ax = fr.plot.coefficients(
        [FIT, FIT.marginal_effects()], keep="kids", drop="kids[2]", rename={"kids[1]": "one"}
    )
    assert [label.get_text() for label in ax.get_yticklabels()] == ["one", "kids[3]"]
    assert_allclose(bars(ax, 1)[0][:, 0], FIT.params[["kids[1]", "kids[3]"]])
    with pytest.raises(ValueError, match="share an axis"):
        fr.plot.coefficients([LOGIT, ratios])
    with pytest.raises(ValueError, match="different levels"):
        fr.plot.coefficients(ratios, alpha=0.1)


def test_plots_along_a_factor():
    fit = fr.ols("lwage ~ kids*(educ + female)", WAGES)
    assert_allclose(
        bars(fr.plot.effect(fit, "kids"))[0][:, 1], fit.marginal_effects(variables="kids")["estimate"]
    )
    slopes = fit.params["educ"] + np.append(0, fit.params[[f"kids[{j}]:educ" for j in "123"]])
    assert_allclose(bars(fr.plot.effect(fit, "educ", "kids", by="female"), 1)[0][:, 1], slopes)
    means = fit.marginal_means(["female", "kids"])[4:]
    assert_allclose(bars(fr.plot.interaction(fit, "kids", "female"), 1)[1][:, 0, 1], means["conf_low"])


def test_the_band_of_a_clustered_fit_with_effects_is_for_the_change():
    panel = dataset("wagepan")
    fit = fr.ols("lwage ~ hours + union | nr + year", panel, cluster="nr")
    ax = fr.plot.curve(fit, "hours")
    x, y = ax.lines[-1].get_data()
    edge = ax.collections[-1].get_paths()[0].vertices
    margin = np.ptp(fit.conf_int()["hours"]) / 2 * (x[-1] - panel.hours.mean())
    assert_allclose(edge[edge[:, 0] == x[-1], 1].max(), y[-1] + margin)


def test_a_curve_with_effects_runs_through_the_data_despite_columns_that_they_absorb():
    panel = dataset("wagepan")
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.ols("lwage ~ hours + educ + C(black) | nr + year", panel, cluster="nr")
    x, y = fr.plot.curve(fit, "hours").lines[-1].get_data()
    assert_allclose(np.interp(panel.hours.mean(), x, y), panel.lwage.mean(), atol=0.01)
