import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import assert_same_fit, dataset, from_r, simulated, wages

import fastreg as fr

GPA, SLOPES, R = dataset("gpa3").query("spring == 1"), ["sat", "hsperc", "tothrs"], from_r("classic")["chow"]
FORMULA = "cumgpa ~ " + " + ".join(SLOPES)
WAGES = wages()


def outcome(test):
    return [test.statistic, test.pvalue]


def test_each_form_agrees_with_r():
    assert_allclose(outcome(fr.chow(FORMULA, GPA, by="female", terms=SLOPES)), R["slopes"], 1e-8)
    assert_allclose(outcome(fr.chow(FORMULA, GPA, by="female", vcov="HC3")), R["HC3"], 1e-8)
    clustered = fr.chow(FORMULA, GPA, by="female", cluster=GPA["frstsem"] + 2 * (GPA["hsrank"] % 20))
    assert_allclose(clustered.statistic, R["cluster"], 1e-8)
    assert_allclose(
        outcome(fr.chow("inlf ~ educ + age", dataset("mroz"), by="city", model="probit")), R["probit"], 1e-8
    )
    assert_allclose(
        outcome(fr.chow("inf ~ unem", dataset("phillips"), at=26)), from_r("classic")["breaks"]["at"], 1e-8
    )


@pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")
@pytest.mark.parametrize("weights", [None, "exper"])
@pytest.mark.parametrize("right", ["educ + exper", "educ*C(smsa)", "educ + I(numdep == 0) + I(numdep > 3)"])
def test_it_is_the_f_test_of_the_dummies_and_their_interactions(right, weights):
    data = WAGES.assign(educ=WAGES["educ"].mask(WAGES.index % 17 == 0))
    fits = [fr.ols(f"lwage ~ {r}", data, weights=weights) for r in (right, f"kids*({right})")]
    test, expected = fr.chow(f"lwage ~ {right}", data, by="kids", weights=weights), fr.anova(*fits)
    assert test.df == expected.df
    assert_allclose(outcome(test), outcome(expected))
    assert_same_fit(test.pooled, fits[0])


@pytest.mark.parametrize("model", ["ols", "logit"])
def test_a_subset_lets_the_other_terms_differ(model):
    fit = getattr(fr, model)
    free = "married ~ C(female)*educ + kids"
    expected = fr.anova(fit(free, WAGES), fit(free + " + C(female):kids", WAGES))
    test = fr.chow("married ~ educ + kids", WAGES, by="female", terms="kids", model=model)
    assert test.df == expected.df
    assert_allclose(outcome(test), outcome(expected))


def test_a_short_group_gets_the_predictive_test():
    X, y = simulated(50, 4)
    test, first, pooled = fr.chow(X, y, at=48), fr.ols(X[:48], y[:48]), fr.ols(X, y)
    assert (test.df, test.name) == ((2, 43), "Chow test (predictive)")
    assert_allclose(test.statistic, (pooled.ssr - first.ssr) / 2 / first.scale)
    with pytest.raises(fr.DataError, match="needs classical errors"):
        fr.chow(X, y, at=48, vcov="HC1")


def test_at_counts_input_rows():
    X, y = simulated(3000, 2)
    X[5, 0] = np.nan
    test = fr.chow(X, y, at=1000, missing="drop")
    assert_allclose(outcome(test), outcome(fr.chow(np.delete(X, 5, 0), np.delete(y, 5), at=999)))


def test_the_groups_fits_are_whole_and_print_side_by_side():
    test = pickle.loads(pickle.dumps(fr.chow(FORMULA, GPA, by="female", cluster="hsrank")))
    women = fr.ols(FORMULA, GPA.query("female == 1"), cluster="hsrank")
    assert_same_fit(test.fits[1], women)
    assert_allclose(test.fits[1].resid, women.resid)
    assert "sat            0.001052   0.001802" in str(test)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "by= or at="),
        ({"at": 0}, "from 1 to 365"),
        ({"by": "spring"}, "one group"),
        ({"by": "female", "terms": ["sta"]}, "did you mean 'sat'"),
        ({"by": "female", "model": "tobit"}, "model must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fr.chow(FORMULA, GPA, **options)
