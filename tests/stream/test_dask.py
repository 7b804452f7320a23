import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import assert_same_fit, simulated, wages

import fastreg as fr

da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")

WAGES = wages().sort_values("kids")
WAGES = WAGES.reset_index(drop=True)


@pytest.mark.parametrize("model", ["ols", "lpm", "logit", "probit"])
def test_arrays_with_any_chunks(model):
    X, y = simulated(2000, 3, "logit")
    w, labels, fit = np.arange(2000) % 3, np.arange(2000) % 40, getattr(fr, model)
    found = fit(
        da.from_array(X, (170, 2)), da.from_array(y, 333), weights=w, cluster=da.from_array(labels, 999)
    )
    assert_same_fit(found, fit(X, y, weights=w, cluster=labels))


def test_frames_by_formula_and_by_columns():
    frame = dd.from_pandas(WAGES, npartitions=11)
    options = {"vcov": "HC3", "weights": "exper"}
    assert_same_fit(
        fr.probit("married ~ kids + educ", frame, **options),
        fr.probit("married ~ kids + educ", WAGES, **options),
    )
    some = frame[frame["kids"] != "1"]
    assert_same_fit(fr.ols(some[["educ"]], some["lwage"]), fr.ols("lwage ~ educ", WAGES.query("kids != '1'")))


def test_what_cannot_be_done_is_explained():
    X, frame = da.arange(20, chunks=5), dd.from_pandas(WAGES, npartitions=3)
    with pytest.raises(fr.SeparationError, match="'x1'"):
        fr.logit(X, X > 7)
    with pytest.raises(fr.DataError, match="19 rows"):
        fr.ols(X, X[1:])
    with pytest.raises(fr.DataError, match="not available on Dask"):
        fr.ols("lwage ~ educ", frame, vcov="HAC")


@pytest.mark.skipif(
    "WINEPREFIX" in os.environ, reason="Dask waits for ever for a clock as coarse as Windows's"
)
def test_a_cluster_gives_the_same_bits_although_a_worker_dies(tmp_path):
    X, y = simulated(40_000, 3, "logit")
    marker = str(tmp_path / "died")

    def die_once(block, block_id=None):
        if block_id == (13, 0) and not os.path.exists(marker):
            open(marker, "w").close()
            os._exit(1)
        return block

    lazy, response = da.from_array(X, (2000, -1)), da.from_array(y, 2000)
    expected = fr.logit(lazy, response, vcov="HC1")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "local_directory": tmp_path,
        "silence_logs": 100,
    }
    # A cluster whose workers did not come back would otherwise wait for ever.
    patience = dask.config.set({"distributed.scheduler.no-workers-timeout": "60s"})
    with patience, distributed.LocalCluster(2, 1, **options) as cluster, distributed.Client(cluster):
        found = fr.logit(lazy.map_blocks(die_once, meta=X[:0]), response, vcov="HC1")
    assert os.path.exists(marker)
    assert_same_fit(found, expected, 0)
    assert_same_fit(found, fr.logit(X, y, vcov="HC1"))


def test_columns_of_parquet_files_stay_aligned(tmp_path):
    dd.from_pandas(WAGES, npartitions=12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    expected = fr.ols("lwage ~ educ + tenure", WAGES, weights="wage", cluster="exper")
    columns = {"weights": frame["wage"], "cluster": frame["exper"]}
    assert_same_fit(fr.ols(frame[["educ", "tenure"]], frame["lwage"], **columns), expected)
    assert_same_fit(fr.ols("lwage ~ educ + tenure", frame, **columns), expected)


def test_two_way_clusters_as_a_frame():
    frame, ways = dd.from_pandas(WAGES, npartitions=4), ["exper", "tenure"]
    assert_same_fit(
        fr.ols("lwage ~ educ", frame, cluster=frame[ways]), fr.ols("lwage ~ educ", WAGES, cluster=ways)
    )


def test_separate_collections_pair_by_position_although_their_index_repeats(tmp_path):
    for number, rows in enumerate(np.array_split(np.arange(len(WAGES)), 12)):
        WAGES.iloc[rows][["lwage", "educ", "wage", "exper"]].to_csv(tmp_path / f"{number}.csv", index=False)
    frame = dd.read_csv(tmp_path / "*.csv")
    X, y, w, g = (frame[name].persist() for name in (["educ"], "lwage", "wage", "exper"))
    expected = fr.ols("lwage ~ educ", WAGES, weights="wage", cluster="exper")
    assert_same_fit(fr.ols(X, y, weights=w, cluster=g), expected)
    assert_same_fit(fr.ols("lwage ~ educ", frame, weights=w, cluster=g), expected)
    assert_allclose(fr.ols(X.values, y.values, weights=w.values, cluster=g.values).bse, expected.bse)


def test_rows_that_cannot_be_paired_for_certain_are_refused():
    frame = dd.from_pandas(WAGES[["lwage", "educ", "exper"]], npartitions=4)
    shuffled, some = frame.shuffle("exper", ignore_index=True), frame[frame["educ"] > 8]
    for X, y, message in [
        (shuffled[["educ"]].values, shuffled["lwage"].values, "order is arbitrary"),
        (shuffled[["educ"]], frame["lwage"], "order is arbitrary"),
        (some[["educ"]].reset_index(drop=True), frame["lwage"], "rows, but"),
        (frame[["educ"]], frame["lwage"].map_partitions(lambda part: part[::-1]), "index"),
        (frame[["educ"]], frame["lwage"].clear_divisions().repartition(npartitions=2), "same partitions"),
    ]:
        with pytest.raises(fr.DataError, match=message):
            fr.ols(X, y)
    expected = fr.ols("lwage ~ educ", WAGES)
    assert_allclose(fr.ols(shuffled[["educ"]], 2 * shuffled["lwage"]).params, 2 * expected.params)
    assert_same_fit(fr.ols(frame[["educ"]], dd.from_pandas(WAGES["lwage"], npartitions=3)), expected)
