"""Files that earlier versions wrote open with the numbers that they had."""

import io
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from saved.cases import DATA, FOLDER, MODELS, numbers

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning", "ignore::fastreg.LabelWarning")
NUMBERS = json.loads((FOLDER / "numbers.json").read_text())


@pytest.mark.parametrize(("version", "name"), [(v, name) for v, models in MODELS.items() for name in models])
def test_a_file_has_its_numbers_and_takes_its_rows_back(version, name):
    path, keywords = FOLDER / f"format{version}-{name}.json", MODELS[version][name][2]
    fr.load(path).save(again := io.StringIO())
    fits = [fr.load(path), fr.load(io.StringIO(again.getvalue()))]
    if name not in ("batch", "ridge"):
        fits.append(whole := fr.load(path, DATA, weights=keywords.get("weights")))
        assert_allclose(whole.fittedvalues, whole.predict(DATA)[whole.rows], atol=1e-8)
    for fit in fits:
        assert_allclose(numbers(fit), NUMBERS[path.stem], 1e-8, 1e-8)


@pytest.mark.parametrize("version", MODELS)
def test_an_accumulator_keeps_labels_that_differ_invisibly(version):
    path = FOLDER / f"format{version}-labelled-accumulator.json"
    with pytest.warns(fr.LabelWarning, match="they count as two labels"):
        assert_allclose(numbers(fr.load(path).fit()), NUMBERS[path.stem], 1e-8)


def test_other_rows_are_refused_by_a_firth_fit_with_fractional_counts():
    with pytest.raises(fr.DataError, match="not the data of the saved fit"):
        fr.load(FOLDER / "format1-firth.json", DATA.assign(x=np.roll(DATA["x"], 1)), weights="w")


def test_such_a_fit_keeps_its_p_values_when_it_is_given_its_rows():
    path = FOLDER / "format1-firth.json"
    assert_allclose(fr.load(path, DATA, weights="w").pvalues, fr.load(path).pvalues)
