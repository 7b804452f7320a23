"""With unseen="nan", a row with a new level is NaN, and the others are as they would be alone."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import wages

import fastreg as fr

WAGES = wages()
FITS = {
    "text": (lambda: fr.ols("lwage ~ educ*kids", WAGES), {"kids": "9"}),
    "number": (lambda: fr.logit("married ~ C(smsa) + smsa:educ", WAGES), {"smsa": 7}),
    "expression": (lambda: fr.ols("lwage ~ C(2*smsa) + educ", WAGES), {"smsa": 7}),
    "sum coding": (lambda: fr.ols("lwage ~ C(kids, Sum)", WAGES), {"kids": "9"}),
    "absorbed": (lambda: fr.ols("lwage ~ educ + C(smsa)", WAGES, absorb="kids"), {"kids": "9"}),
    "batch key": (lambda: fr.batch.ols("lwage ~ educ", WAGES, by=["kids", "smsa"]), {"kids": "9"}),
    "batch level": (lambda: fr.batch.ols("lwage ~ educ + kids", WAGES, by="smsa"), {"kids": "9"}),
}


@pytest.mark.parametrize("name", FITS)
def test_one_bad_row_stops_no_other(name):
    make, change = FITS[name]
    fit, new = make(), WAGES[:6].copy()
    expected = fit.predict(new)
    expected[2], new.loc[2, list(change)] = np.nan, list(change.values())
    assert_array_equal(fit.predict(new, unseen="nan"), expected)
    assert np.isnan(fit.predict(new.iloc[2].to_dict(), unseen="nan")).all()
    with pytest.raises(fr.DataError, match="row 2"):
        fit.predict(new)
    with pytest.raises(ValueError, match="unseen must be"):
        fit.predict(new, unseen="skip")


@pytest.mark.parametrize("name", ["text", "absorbed"])
def test_its_interval_is_nan_too(name):
    table = FITS[name][0]().predict({"educ": 12, "smsa": 1, "kids": ["9", "1"]}, "confidence", unseen="nan")
    assert [np.isnan(table[column]).tolist() for column in table] == [[True, False]] * 4
