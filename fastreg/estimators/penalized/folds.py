"""Which rows are held out together."""

import zlib

import numpy as np

from fastreg.core.errors import DataError
from fastreg.frames.factors import Labels
from fastreg.frames.levels import level_name, plain


def deal(first: int, size: int, count: int, seed: int) -> np.ndarray:
    """The folds of `size` items from number `first` on.

    Each round of `count` items goes to all the folds in turn, from one that a hash of the round picks. So folds
    are even, and a stream deals its rows as they would be dealt in memory.
    """
    skipped = first % count
    rounds = np.arange(first // count, (first + size) // count + 1, dtype=np.uint64)
    starts = (_scramble(rounds + _scramble(np.array([seed], np.uint64))) % np.uint64(count)).astype(np.int32)
    folds = starts[:, None] + np.arange(count, dtype=np.int32)
    folds[folds >= count] -= count
    return folds.ravel()[skipped : skipped + size]


def _scramble(keys: np.ndarray) -> np.ndarray:
    """Multiplications by an odd number, and shifts that bring the high bits down."""
    for _ in range(3):
        keys = (keys + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(31)
    return keys


def hashed(labels: Labels, count: int, seed: int) -> np.ndarray:
    """The fold of each level, from its name alone, so that every chunk agrees."""
    keys = np.array(
        [zlib.crc32(ascii(level_name(plain(level))).encode()) for level in labels.levels], np.uint64
    )
    return (_scramble(keys + _scramble(np.array([seed], np.uint64))) % np.uint64(count)).astype(np.int32)


def check_enough(available: int, count: int, what: str) -> None:
    if available < count:
        raise DataError(
            f"cross-validation needs {count} folds, but the data has only {available} {what}; "
            "pass a smaller cv=, or cv=None"
        )


def assign(
    rows: np.ndarray, count: int, seed: int, cluster: Labels | None, strata: np.ndarray | None
) -> np.ndarray:
    """The fold of each of these rows. Those that `strata` marks are spread evenly, and so are the others."""
    if cluster is not None:
        check_enough(len(cluster.levels), count, "clusters")
        return deal(0, len(cluster.levels), count, seed)[cluster.codes[rows]]
    check_enough(len(rows), count, "rows")
    folds = deal(0, len(rows), count, seed)
    if strata is not None:
        # The rarer kind comes first, so that two such rows never share a fold.
        rare = strata if 2 * strata.sum() <= len(rows) else ~strata
        folds[np.argsort(~rare, kind="stable")] = folds.copy()
    return folds


def given(rows: np.ndarray, labels: Labels, cluster: Labels | None) -> np.ndarray:
    """The user's own folds."""
    folds = labels.codes[rows]
    check_enough(len(labels.levels), 2, f"label in {labels.name!r}")
    if cluster is not None:
        codes, home = cluster.codes[rows], np.empty(len(cluster.levels), folds.dtype)
        home[codes] = folds
        if (split := home[codes] != folds).any():
            level = plain(cluster.levels[codes[split.argmax()]])
            raise DataError(
                f"the cluster {level!r} lies in several folds of cv=; give it one, or a count of folds"
            )
    return folds


def split(rows: np.ndarray, codes: np.ndarray) -> list[np.ndarray]:
    """The rows of each fold that has any."""
    # A stable sort of short integers is a counting sort.
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    return [own for own in np.split(rows[order], np.cumsum(np.bincount(codes))[:-1]) if len(own)]
