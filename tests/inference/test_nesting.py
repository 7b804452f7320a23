"""Two fits are compared only if the larger spans the smaller."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import fastreg as fr

rng = np.random.default_rng(3)
DATA = pd.DataFrame({"x": rng.uniform(1, 9, 240), "u": rng.normal(size=240), "g": np.arange(240) // 10})
DATA = DATA.assign(
    h=np.arange(240) % 40, coarse=DATA.g // 4, y=np.log(DATA.x) + DATA.u + rng.normal(size=240)
)
DATA["b"] = (DATA.y > 1.5) * 1


@pytest.mark.parametrize("test", [fr.anova, fr.lr_test])
@pytest.mark.parametrize(("model", "y"), [(fr.ols, "y"), (fr.logit, "b")])
def test_a_better_fit_with_other_columns_is_refused(test, model, y):
    with pytest.raises(fr.DataError, match="not nested"):
        test(model(f"{y} ~ x", DATA), model(f"{y} ~ log(x) + u", DATA))


def test_arrays_are_judged_by_their_values():
    X = DATA[["x", "u", "h"]].to_numpy()
    assert fr.anova(fr.ols(X[:, 1:2].copy() * 3 + 1, DATA.y), fr.ols(X, DATA.y)).df == (2, 236)
    with pytest.raises(fr.DataError, match="not nested"):
        fr.anova(fr.ols(X[:, :1] ** 2, DATA.y), fr.ols(X, DATA.y))
    with pytest.raises(fr.DataError, match="not nested"):
        fr.anova(fr.ols(X[:, 2:], DATA.y), fr.ols(X, DATA.y, intercept=False))


@pytest.mark.parametrize(
    ("small", "big"), [("x", "x + I(x**2)"), ("I(x + u)", "x + u"), ("C(coarse)", "C(g)")]
)
def test_nesting_is_a_matter_of_spans(small, big):
    peer = sm.stats.anova_lm(smf.ols(f"y ~ {small}", DATA).fit(), smf.ols(f"y ~ {big}", DATA).fit())
    larger = fr.ols("y ~ poly(x, 2)" if "**" in big else f"y ~ {big}", DATA)
    assert fr.anova(fr.ols(f"y ~ {small}", DATA), larger).statistic == pytest.approx(peer["F"][1], 1e-9)


def test_absorbed_factors_must_be_nested_too():
    fine = fr.ols("y ~ x + u", DATA, absorb="g")
    expected = fr.anova(fr.ols("y ~ x + C(coarse)", DATA), fr.ols("y ~ x + u + C(g)", DATA))
    assert fr.anova(fr.ols("y ~ x", DATA, absorb="coarse"), fine).statistic == pytest.approx(
        expected.statistic
    )
    with pytest.raises(fr.DataError, match="not nested"):
        fr.anova(fr.ols("y ~ x", DATA, absorb="g"), fr.ols("y ~ x + u", DATA, absorb="h"))


def test_fits_without_rows_are_compared_where_nesting_can_be_seen():
    def streamed(*columns):
        return fr.stream.ols([(DATA[list(columns)].to_numpy(), DATA.y.to_numpy())])

    expected = fr.anova(fr.ols("y ~ x", DATA), fr.ols("y ~ x + u", DATA)).statistic
    assert fr.anova(streamed("x"), streamed("x", "u")).statistic == pytest.approx(expected)
    assert fr.anova(fr.stream.ols("y ~ x", [DATA]), fr.ols("y ~ u + x", DATA)).statistic == pytest.approx(
        expected
    )
    with pytest.raises(fr.DataError, match="not nested"):
        fr.anova(streamed("h"), streamed("x", "u"))
    with pytest.raises(fr.DataError, match="not nested"):
        fr.lr_test(fr.stream.logit("b ~ x", [DATA]), fr.stream.logit("b ~ log(x) + u", [DATA]))
