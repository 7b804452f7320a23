from collections.abc import Sequence

import numpy as np

from fastreg.formula.blocks import Block

Layer = tuple[np.ndarray, int, np.ndarray | None]

class Design:
    def __init__(
        self,
        blocks: Sequence[Block],
        nrows: int,
        response: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        intercept: bool = True,
        rows: np.ndarray | None = None,
        counts: np.ndarray | None = None,
        offset: np.ndarray | None = None,
    ) -> None: ...
    def subtract(self, layers: Sequence[Layer], tables: Sequence[np.ndarray], sizes: np.ndarray) -> None: ...
    def part(self, start: int, count: int) -> Design: ...
    @property
    def intercept(self) -> bool: ...
    @property
    def nrows(self) -> int: ...
    @property
    def ncols(self) -> int: ...
    def dense(self) -> np.ndarray: ...

def finite_rows(design: Design, threads: int | None = None) -> np.ndarray: ...
def plain_width(X: object, y: object) -> int: ...
