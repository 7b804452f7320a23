"""Long columns of Arrow text, whose short values are compared as numbers."""

import numpy as np
import pytest

from fastreg.frames.columns import read_column

pa = pytest.importorskip("pyarrow")

SHORT = ["", "\0", "a", "a\0", "\0a", "b", "é", "N14228", "N142280", "N142281", "\x7f" * 7, None]


@pytest.mark.parametrize("kind", ["string", "large_string", "string_view"])
@pytest.mark.parametrize(
    "texts",
    [SHORT, [*SHORT, "N1422800", "N1422801"], [""], ["", None], [str(i) for i in range(50_000)]],
    ids=["short", "long", "empty", "empty or missing", "distinct"],
)
def test_each_row_keeps_its_text(kind, texts):
    values = [texts[i] for i in np.random.default_rng(0).integers(len(texts), size=5000)]
    whole = pa.array(values, kind)
    chunks = pa.chunked_array([whole[:11], whole[11:11], pa.array(values[11:3000], kind), whole[3000:]])
    for array, expected in (whole, values), (whole[13:], values[13:]), (chunks, values):
        codes, levels, _ = read_column(array, "g")
        assert list(levels) == sorted(set(expected) - {None})
        assert [None if code < 0 else levels[code] for code in codes] == expected
