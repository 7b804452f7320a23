"""Examples from Wooldridge's Introductory Econometrics, by their numbers there, against R."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from support import dataset, from_r

import fastreg as fr

EXAMPLES = [
    line.split("\t") for line in (Path(__file__).parent / "reference/textbook.txt").read_text().splitlines()
]


@pytest.mark.parametrize("index", range(len(EXAMPLES)), ids=[f"{e[0]} {e[1]}" for e in EXAMPLES])
def test_a_published_regression(index):
    _, model, data, formula = EXAMPLES[index]
    options = {"information": "expected"} if model == "probit" else {}
    fit = getattr(fr, {"lm": "ols"}.get(model, model))(formula, dataset(data), **options)
    expected = from_r("classic")["textbook"][index]
    assert_allclose(fit.params, expected["params"], 1e-8)
    assert_allclose(fit.bse, expected["bse"], 1e-8)
    assert_allclose([fit.nobs, fit.llf, fit.aic, fit.bic], expected["statistics"], 1e-10)


def test_the_chow_test_for_male_and_female_athletes():
    test = fr.chow("cumgpa ~ sat + hsperc + tothrs", dataset("gpa3").query("spring == 1"), by="female")
    assert_allclose([test.statistic, test.pvalue], from_r("classic")["chow"]["all"], 1e-8)
    assert (round(test.statistic, 4), test.df) == (8.1791, (4, 358))
