import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(300, 3)), columns=["x", "y", "status"], index=np.arange(300) + 1000)
FRAME = FRAME.assign(
    k=rng.choice(["a", "b", "c"], 300), firm=rng.integers(0, 9, 300), g=rng.choice(list("uvw"), 300)
)
FRAME = FRAME.assign(
    day=pd.date_range("2001-01-01", periods=300), size=FRAME["firm"] ** 2, hit=FRAME["y"] > 0
)
FRAME = FRAME.assign(year=FRAME["day"].dt.to_period("Q").dt.start_time)
FRAME.loc[(FRAME["k"] == "b") & (FRAME["g"] == "u"), "g"] = "v"

BATCHES = {
    "levels": lambda: fr.batch.ols("y ~ x + g", FRAME, by="k", cluster="firm"),
    "keys": lambda: fr.batch.logit("hit ~ x", FRAME, by=["year", "k"]),
    "absorbed": lambda: fr.batch.ols("y ~ x + size", FRAME, by="k", absorb="firm"),
    "responses": lambda: fr.batch.ols(FRAME[["x"]], FRAME[["y", "status"]]),
    "windows": lambda: fr.batch.rolling("y ~ x + g", FRAME, by="k", time="day", halflife="30D"),
    "wide windows": lambda: fr.batch.rolling(FRAME[["x"]], FRAME[["y", "status"]], window=30),
}


@pytest.mark.parametrize("name", BATCHES)
def test_a_saved_batch_keeps_its_results_and_none_of_its_rows(name):
    result, file = BATCHES[name](), io.StringIO()
    result.save(file)
    assert not any(repr(value) in file.getvalue() for value in [*FRAME["x"][:50], *FRAME["y"][:50]])
    loaded = fr.load(io.StringIO(json.dumps(json.loads(file.getvalue()), sort_keys=True)))
    new = FRAME.assign(k=np.roll(FRAME["k"], 1), row=np.arange(300), response="y")
    for other in loaded, pickle.loads(pickle.dumps(result)):
        assert type(other) is type(result)
        pd.testing.assert_frame_equal(other.tidy().to_pandas(), result.tidy().to_pandas())
        assert str(other) == str(result)
        assert_array_equal(other.predict(new), result.predict(new))
    assert np.isfinite(loaded.predict(new)).mean() > 0.5
    with pytest.raises(fr.DataError, match="loaded has none"):
        _ = loaded.resid


@pytest.mark.parametrize("name", BATCHES)
def test_frames_have_a_row_for_each_fit(name):
    result = BATCHES[name]()
    wide, long = result.to_pandas(), result.tidy().to_pandas().query("term == 'x'")
    assert len(wide) == result.status.size
    assert_array_equal(wide[["x", "x_se", "nobs"]], long[["estimate", "std_error", "nobs"]])
    keys = list(wide.columns[: wide.columns.get_loc("status")])
    assert_array_equal(wide[keys], long[keys])
    assert_allclose(result.to_polars()["x"], wide["x"])


def test_windows_carry_their_series_and_times():
    wide = BATCHES["windows"]().to_pandas()
    pd.testing.assert_frame_equal(wide[["k", "day"]], FRAME[["k", "day"]], check_dtype=False)


def test_a_coefficient_cannot_overwrite_another_column():
    result = fr.batch.ols("y ~ status", FRAME, by="k")
    assert list(result.to_pandas()["status"]) == ["OK"] * 3
    assert_array_equal(result.to_pandas()["status_"], result.params["status"])
