"""The data of one fit: column descriptors, response, weights, labels and kept rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any

import numpy as np

from fastreg.core.errors import CHANGED, DataError
from fastreg.data.effects import effect_key
from fastreg.data.gaps import Mask
from fastreg.data.offsets import raise_unexposed
from fastreg.formula.arrays import ArraySpec
from fastreg.formula.blocks import Block, Coded, Product, Sparse, arrays_of
from fastreg.formula.effects import Effect
from fastreg.formula.encoding import FormulaSpec
from fastreg.formula.expressions import multiply
from fastreg.formula.sources import needed_values
from fastreg.formula.sparse import SparseColumns, take_rows
from fastreg.formula.spec import Spec
from fastreg.frames.columns import Column
from fastreg.frames.factors import Labels, compact
from fastreg.frames.frame import Frame
from fastreg.frames.screening import complete_rows, observed_rows, raise_negative, raise_nonfinite

CLUSTER_KEYS = ("cluster", "cluster2", "cluster3", "cluster4")

NO_LABELS: Mapping[str, Labels] = {}


@dataclass(slots=True, eq=False)
class Sample:
    """The data of one fit. Every array has `nrows` rows, of which `rows` are used."""

    spec: Spec
    blocks: list[Block]  # in column order, without the intercept
    nrows: int
    response: np.ndarray
    missing: str  # "drop", "raise" or "keep"
    labels: Mapping[str, Labels]  # by keyword; the code is -1 only outside `rows`
    weights: np.ndarray | None = None
    rows: np.ndarray | None = None  # int64 positions, or None for all
    ndropped: int = 0
    index: Any = None  # the pandas index of the input rows
    sources: Mapping[str, Column] | None = None  # a formula's inputs, the response's among them
    counts: np.ndarray | None = None  # how many observations each row stands for, each with its weight
    offset: np.ndarray | None = None  # the whole of it
    offset_inputs: Mapping[str, np.ndarray] | None = None  # the columns of offset= and exposure=
    effects: tuple[Effect, ...] = ()  # the absorbed ones, whose factors are among the labels
    slopes: Mapping[str, np.ndarray] = field(default_factory=dict)  # their columns, by name
    removed: Mapping[str, int] = field(default_factory=dict)  # rows left out though not missing, by reason
    mask: Mask | None = None  # what `rows` came from; they may have been replaced since, so read `own_mask`
    data: Any = None  # the user's frame, for keywords that name a column after the fit

    def __reduce__(self) -> Any:
        # The frame may hold far more than the model's columns, so it stays behind.
        return Sample, _values(self)[:-1]

    def copy(self) -> "Sample":
        """The same arrays in a sample of their own. `dataclasses.replace` takes as long as a small fit."""
        return Sample(*_values(self))

    def on_rows(self, keep: np.ndarray | None, ndropped: int) -> "Sample":
        """The sample on the rows of a mask, with only the labels that those rows have."""
        observed = observed_rows(keep, self.total_weights)
        if observed is not keep:
            # A row of weight 0 stays and gets a fitted value, unless its level has vanished.
            for column in (*compacted(self.labels, observed).values(), *self.blocks):
                if isinstance(column, Labels | Coded) and column.codes.min() < 0:
                    gone = np.flatnonzero(column.codes < 0 if keep is None else keep & (column.codes < 0))
                    if self.missing == "drop":  # No pass will read these rows, so count their gaps now.
                        ndropped += len(gone) - len(self._complete(gone))
                    keep = column.codes >= 0 if keep is None else keep & (column.codes >= 0)
        sample = self.on_mask(None if keep is None else Mask.of(keep))
        sample.ndropped = ndropped
        sample.labels = Compacted(self.labels, observed) if self.labels else self.labels
        return sample

    def on_mask(self, mask: Mask | None) -> "Sample":
        """The sample on a mask whose gaps are the missing rows. The labels stay as they are."""
        sample = (Sample if mask is None else _Unlisted)(*_values(self))
        sample.rows, sample.mask, sample.ndropped = None, mask, mask.ngaps if mask else 0
        if mask is not None:
            del sample.rows
        return sample

    @property
    def own_mask(self) -> Mask | None:
        """The rows in use as a mask, if they came from one."""
        if self.mask is None:
            return None
        try:
            return self.mask if self.mask.lists(object.__getattribute__(self, "rows")) else None
        except AttributeError:
            return self.mask

    @property
    def may_hide_gaps(self) -> bool:
        """Whether missing rows are to be dropped, and no rows have been chosen yet."""
        return self.missing == "drop" and self.mask is None and self.rows is None and not self.ndropped

    @property
    def total_weights(self) -> np.ndarray | None:
        """Each row's weight in a sum: its count times its weight. None stands for ones."""
        return product_of(self.weights, self.counts)

    @property
    def effect_labels(self) -> list[Labels]:
        return [self.labels[effect_key(position)] for position in range(len(self.effects))]

    @property
    def columns(self) -> Mapping[str, Column]:
        """The source column of each of the spec's variables."""
        if isinstance(self.spec, ArraySpec):
            return self.spec.split(self.blocks)
        assert self.sources is not None
        return {name: self.sources[name] for name in self.spec.variables}

    def unchanged_columns(self) -> Mapping[str, Column]:
        """`columns`. A pass checks only what it reads, so compare the columns computed from them too."""
        columns, used = self.columns, slice(None) if self.rows is None else self.rows
        if self.sources is None or len(self.spec.plain) == len(columns):
            return columns
        for then, now in zip(self.blocks, self.spec.blocks(columns, self.nrows), strict=True):
            for a, b in zip(arrays_of(then), arrays_of(now), strict=True):
                # NumPy's last digit may depend on the stride, which a copy changes.
                if not (a is b or (a == b).all() or np.allclose(a[used], b[used], 1e-12, 1e-13)):
                    raise DataError(CHANGED)
        return columns

    def unchanged_frame(self) -> Frame:
        """The user's frame, to read another column from. It must still have the rows that were fitted."""
        frame = Frame() if self.data is None else Frame(self.data)
        same = frame.nrows in (None, self.nrows) and (frame.index is None or frame.index.equals(self.index))
        for name, column in (self.sources or {self.spec.response: self.response}).items():
            if self.spec.outcomes and name == self.spec.response:
                continue  # its labels became numbers of our own
            if same and name in frame.keys and isinstance(column, np.ndarray):
                now, used = frame.column(name), slice(None) if self.rows is None else self.rows
                same = (
                    isinstance(now, np.ndarray)
                    and len(now) == self.nrows
                    and bool((now == column)[used].all())
                )
        if not same:
            raise DataError(CHANGED)
        return frame

    def copy_of(self, rows: np.ndarray, ndropped: int = 0) -> "Sample":
        """These input rows as a sample of their own, which holds nothing of the others."""
        copies: dict[int, np.ndarray] = {}

        def take(item: Any) -> Any:
            if isinstance(item, np.ndarray):
                return copies[id(item)] if id(item) in copies else copies.setdefault(id(item), item[rows])
            if isinstance(item, Sparse):
                return take_rows(item, rows)
            if not isinstance(item, Labels):
                item = item._replace(factors=tuple(map(take, item.factors)))
            return item if isinstance(item, Product) else item._replace(codes=take(item.codes))

        labels = {keyword: take(column) for keyword, column in self.labels.items()}
        sample = Sample(
            self.spec, list(map(take, self.blocks)), len(rows), take(self.response), "raise", labels
        )
        sample.weights = None if self.weights is None else take(self.weights)
        sample.counts = None if self.counts is None else take(self.counts)
        sample.offset = None if self.offset is None else take(self.offset)
        sample.sources = self.sources and {name: take(column) for name, column in self.sources.items()}
        sample.effects, sample.slopes = (
            self.effects,
            {name: take(slope) for name, slope in self.slopes.items()},
        )
        return sample.on_rows(None, ndropped)

    def without(self, rows: np.ndarray, reason: str) -> "Sample":
        """The sample without some of its input rows, which are counted under a reason such as "singleton"."""
        keep = np.ones(self.nrows, bool) if (keep := self._kept()) is None else keep
        keep[rows] = False
        sample = self.on_rows(keep, self.ndropped)
        sample.removed = {**self.removed, reason: self.removed.get(reason, 0) + len(rows)}
        return sample

    def _kept(self) -> np.ndarray | None:
        if self.rows is None:
            return None
        keep = np.zeros(self.nrows, bool)
        keep[self.rows] = True
        return keep

    def without_gaps(self, finite: np.ndarray) -> "Sample | None":
        """The sample on those rows in use that are `finite`, if each of the others has a missing input.

        This is the usual case of `without_nonfinite`, and reads only the rows to be dropped.
        """
        doubtful = np.flatnonzero(~finite)
        if not 0 < len(doubtful) < len(finite):
            return None
        dropped = doubtful if self.rows is None else self.rows[doubtful]
        if len(self._complete(dropped)):
            return None
        keep = finite if (keep := self._kept()) is None else keep
        keep[dropped] = False
        return self.on_rows(keep, self.ndropped + len(dropped))

    def without_found(self, mask: Mask) -> "Sample | None":
        """The sample on just the rows in which a pass found no NaN, if each of the others has a missing input."""
        if mask.ngaps == self.nrows:
            return None
        if not self._computes_nothing() and len(self._complete(mask.gaps)):
            return None
        if not self.labels:
            return self.on_mask(mask)
        sample = self.on_rows(mask.keep, mask.ngaps)
        return sample if sample.mask and sample.mask.ngaps == mask.ngaps else None

    def _computes_nothing(self) -> bool:
        """Whether a pass reads only inputs, so that any NaN in it is a missing value."""
        if self.offset is not None or self.sources is None:
            return self.offset is None
        return set(map(id, self.sources.values())).issuperset(map(id, (self.response, *self.blocks)))

    def _complete(self, rows: np.ndarray) -> np.ndarray:
        """Those of these rows in which no input is NaN."""
        for _, column in self.inputs():
            if isinstance(column, np.ndarray) and column.dtype.kind == "f":
                rows = rows[~np.isnan(column[rows])]
            if not len(rows):
                break
        return rows

    def without_nonfinite(self) -> "Sample | None":
        """Find out why a pass met a non-finite value or a negative weight.

        Returns the sample without its missing rows under ``missing="drop"``, or None if nothing is
        wrong with the rows in use. Any other fault raises a `DataError` that names column and row.
        """
        keep = complete_rows(self.inputs(), self.missing, self._kept())
        raise_nonfinite(self.inputs(), keep)
        if self.weights is not None:
            raise_negative(self.weights, keep)
        if self.offset_inputs and "exposure" in self.offset_inputs:
            raise_unexposed(self.offset_inputs["exposure"], keep)
        if self.sources is not None:
            raise_nonfinite(self._derived(), keep)
        raise_nonfinite(given_columns(offset=self.offset), keep)
        before = self.nrows if self.rows is None else len(self.rows)
        if keep is None or keep.sum() == before:
            observed_rows(keep, self.total_weights)
            return None
        return self.on_rows(keep, self.ndropped + before - int(keep.sum()))

    def inputs(self) -> Iterator[tuple[str, Column]]:
        """The columns in which a gap makes a row missing, other than the labels."""
        if isinstance(self.spec, FormulaSpec) and self.sources is not None:
            yield from needed_values(self.spec.parsed, self.sources).items()
        else:
            yield self.spec.response, self.response
            columns = self.columns
            yield from columns.suspects() if isinstance(columns, SparseColumns) else columns.items()
        yield from self.slopes.items()
        yield from given_columns(weights=self.weights, counts=self.counts, **self.offset_inputs or {})

    def _derived(self) -> Iterator[tuple[str, Column]]:
        yield self.spec.response, self.response
        position = int(self.spec.intercept)
        for block in self.blocks:
            factors = (block,) if isinstance(block, np.ndarray) else block.factors
            values = multiply(factors, self.nrows)
            if isinstance(block, Coded):
                yield next(term.name for term in self.spec.terms if position in term.columns), values
            else:
                yield self.spec.names[position], values
            position += block.width if isinstance(block, Coded) else 1


class _Unlisted(Sample):
    """A sample whose `rows` are left unset, and come from its mask when they are read."""

    __slots__ = ()

    def __getattr__(self, name: str) -> np.ndarray:
        if name != "rows" or self.mask is None:
            raise AttributeError(name)
        return self.mask.rows


_values = attrgetter(*(own.name for own in fields(Sample)))


def compacted(labels: Mapping[str, Labels], observed: np.ndarray | None) -> dict[str, Labels]:
    """The labels with only the levels that the observed rows have."""
    # One column may have several roles, as when the errors are clustered by an absorbed factor.
    done: dict[int, Labels] = {}
    for column in labels.values():
        if id(column) not in done:
            done[id(column)] = compact(column, observed)
    return {keyword: done[id(column)] for keyword, column in labels.items()}


class Compacted(Mapping[str, Labels]):
    """`compacted`, for each label when it is first read. Until then, new codes take neither time nor memory."""

    def __init__(self, labels: Mapping[str, Labels], observed: np.ndarray | None) -> None:
        self._labels, self._waiting = dict(labels), set(labels)
        self._observed = None if observed is None else np.packbits(observed)

    def __getitem__(self, keyword: str) -> Labels:
        if keyword in self._waiting:
            column, bits = self._labels[keyword], self._observed
            roles = {key: other for key, other in self._labels.items() if other is column}
            observed = None if bits is None else np.unpackbits(bits, count=len(column.codes))
            self._labels.update(compacted(roles, observed))
            self._waiting.difference_update(roles)
        return self._labels[keyword]

    def __contains__(self, keyword: object) -> bool:
        return keyword in self._labels

    def __iter__(self) -> Iterator[str]:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)


def given_columns(**columns: np.ndarray | None) -> list[tuple[str, Column]]:
    """Those that are not None, with their names."""
    return [(name, column) for name, column in columns.items() if column is not None]


def product_of(weights: np.ndarray | None, counts: np.ndarray | None) -> np.ndarray | None:
    """None stands for ones."""
    if weights is None or counts is None:
        return counts if weights is None else weights
    return np.multiply(weights, counts, dtype=np.float64)
