"""Arrow's columns of text, as labels."""

from typing import Any

import numpy as np

from fastreg.frames.factors import HASHED_ROWS, Labels, reorder, translate
from fastreg.kernels.data import distinct

# No packed text is this number, whose last byte would be its length.
MISSING = 2**64 - 1


def text_labels(array: Any, name: str) -> Labels:
    """The labels of a string or large_string array, which may have chunks."""
    keys = _packed(array) if len(array) >= HASHED_ROWS else None
    repeats = None if keys is None else distinct.by_bits(keys, min(len(keys) // 2, 2**31 - 1))
    if repeats is None:
        return _encoded(array, name)
    numbers, firsts = repeats
    labels = _encoded(array.take(firsts), name)
    return labels._replace(codes=translate(numbers, labels.codes))


def _packed(array: Any) -> np.ndarray | None:
    """A number for each text, if all are as short as tickers or postcodes. Arrow hashes texts far more slowly."""
    keys, start = np.empty(len(array), np.uint64), 0
    for chunk in filter(len, getattr(array, "chunks", [array])):
        _, offsets, data = chunk.buffers()
        width = np.int64 if str(chunk.type) == "large_string" else np.int32
        offsets = np.frombuffer(offsets, width, chunk.offset + len(chunk) + 1)[chunk.offset :]
        own, start = keys[start : start + len(chunk)], start + len(chunk)
        if not distinct.pack_texts(offsets, np.frombuffer(data or b"", np.uint8), own):
            return None
        if chunk.null_count:
            own[chunk.is_null().to_numpy(zero_copy_only=False)] = MISSING
    return keys


def _encoded(array: Any, name: str) -> Labels:
    import pyarrow as pa
    import pyarrow.compute as pc

    coded = array.dictionary_encode()
    if isinstance(coded, pa.ChunkedArray):
        coded = coded.chunk(0) if coded.num_chunks == 1 else coded.combine_chunks()
    levels = coded.dictionary.to_numpy(zero_copy_only=False)
    return reorder(dictionary_codes(coded), levels, pc.sort_indices(coded.dictionary).to_numpy(), name)


def dictionary_codes(chunk: Any) -> np.ndarray:
    """The indices of a dictionary array, with -1 where they are missing."""
    indices = chunk.indices.cast("int64") if str(chunk.indices.type).startswith("u") else chunk.indices
    return (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
