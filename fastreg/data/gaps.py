"""Rows that are left out where they lie."""

import numpy as np

from fastreg.kernels.data.gaps import count_gaps


class Mask:
    """The rows in use, as a bit for each input row. Listing them takes half as long as a fit, so that waits."""

    def __init__(self, bits: np.ndarray, nrows: int) -> None:
        self.bits, self.nrows, self.ngaps = bits, nrows, count_gaps(bits, nrows)
        self._listed: list[np.ndarray] = []

    @classmethod
    def of(cls, keep: np.ndarray) -> "Mask":
        return cls(np.packbits(keep, bitorder="little"), len(keep))

    @property
    def keep(self) -> np.ndarray:
        return np.unpackbits(self.bits, count=self.nrows, bitorder="little").view(bool)

    @property
    def gaps(self) -> np.ndarray:
        """The positions of the other rows. Only the bytes that have any are unpacked."""
        some = np.flatnonzero(self.bits != 0xFF)
        places = np.flatnonzero(np.unpackbits(~self.bits[some], bitorder="little").view(bool))[: self.ngaps]
        return 8 * some[places >> 3] + (places & 7)

    @property
    def rows(self) -> np.ndarray:
        """Their positions: always the same array, even if threads race to make it."""
        if not self._listed:
            self._listed.append(self.keep.nonzero()[0])
        return self._listed[0]

    def lists(self, rows: np.ndarray | None) -> bool:
        """Whether an array is this mask's own `rows`."""
        return bool(self._listed) and rows is self._listed[0]
