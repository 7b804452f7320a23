"""The user's arguments as one sample: column descriptors, response, weights, labels and kept rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.errors import CHANGED, DataError, FormulaError
from fastreg.data.effects import NO_EFFECTS, EffectColumns, effect_key, has_gaps, named_effects, read_effects
from fastreg.data.instruments import joint_design, take_instruments
from fastreg.data.offsets import OFFSET_KEYS, raise_unexposed, total_offset
from fastreg.formula.arrays import ArraySpec, array_spec, read_design
from fastreg.formula.blocks import Block, Coded, Product, Sparse, arrays_of
from fastreg.formula.choices import code_classes
from fastreg.formula.effects import Effect, columns_of
from fastreg.formula.encoding import FormulaSpec
from fastreg.formula.expressions import multiply
from fastreg.formula.instruments import USAGE
from fastreg.formula.learning import Mode, categorical_variables, learn_spec, numeric_spec
from fastreg.formula.parser import Formula, has_dot, parse
from fastreg.formula.shifts import read_shifted
from fastreg.formula.sources import check_streamable, code_outcomes, needed_values, require_columns
from fastreg.formula.sparse import SparseColumns, take_rows
from fastreg.formula.spec import Spec
from fastreg.frames.columns import Column, missing_rows, numeric
from fastreg.frames.factors import Labels, compact, factorize
from fastreg.frames.frame import Frame, listed_columns
from fastreg.frames.screening import (
    NoRowsError,
    all_finite,
    complete_rows,
    first_row,
    observed_rows,
    raise_negative,
    raise_nonfinite,
    raise_uncountable,
)
from fastreg.kernels.data.designs import plain_width

CLUSTER_KEYS = ("cluster", "cluster2", "cluster3", "cluster4")

NO_LABELS: Mapping[str, Labels] = {}

# From a response's labels, its name and any labels that a fit knows, to numbers and the labels that they stand for.
Coder = Callable[[Column, str, tuple[Any, ...]], tuple[Column, tuple[Any, ...]]]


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
    removed: Mapping[str, int] = field(
        default_factory=dict
    )  # rows that are left out though not missing, by reason
    data: Any = None  # the user's frame, for keywords that name a column after the fit

    def __reduce__(self) -> Any:
        # The frame may hold far more than the model's columns, so it stays behind.
        return Sample, tuple(getattr(self, own.name) for own in fields(self) if own.name != "data")

    @property
    def total_weights(self) -> np.ndarray | None:
        """Each row's weight in a sum: its count times its weight. None stands for ones."""
        return _product(self.weights, self.counts)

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
        return _restrict(sample, None, ndropped)

    def without(self, rows: np.ndarray, reason: str) -> "Sample":
        """The sample without some of its input rows, which are counted under a reason such as "singleton"."""
        keep = np.ones(self.nrows, bool) if (keep := self._kept()) is None else keep
        keep[rows] = False
        sample = _restrict(self, keep, self.ndropped)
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
        dropped = doubtful = doubtful if self.rows is None else self.rows[doubtful]
        for _, column in self._inputs():
            if isinstance(column, np.ndarray) and column.dtype.kind == "f":
                doubtful = doubtful[~np.isnan(column[doubtful])]
            if not len(doubtful):
                keep = finite if (keep := self._kept()) is None else keep
                keep[dropped] = False
                return _restrict(self, keep, self.ndropped + len(dropped))
        return None

    def without_nonfinite(self) -> "Sample | None":
        """Find out why a pass met a non-finite value or a negative weight.

        Returns the sample without its missing rows under ``missing="drop"``, or None if nothing is
        wrong with the rows in use. Any other fault raises a `DataError` that names column and row.
        """
        keep = complete_rows(self._inputs(), self.missing, self._kept())
        raise_nonfinite(self._inputs(), keep)
        if self.weights is not None:
            raise_negative(self.weights, keep)
        if self.offset_inputs and "exposure" in self.offset_inputs:
            raise_unexposed(self.offset_inputs["exposure"], keep)
        if self.sources is not None:
            raise_nonfinite(self._derived(), keep)
        raise_nonfinite(_given(offset=self.offset), keep)
        before = self.nrows if self.rows is None else len(self.rows)
        if keep is None or keep.sum() == before:
            observed_rows(keep, self.total_weights)
            return None
        return _restrict(self, keep, self.ndropped + before - int(keep.sum()))

    def _inputs(self) -> Iterator[tuple[str, Column]]:
        if isinstance(self.spec, FormulaSpec) and self.sources is not None:
            yield from needed_values(self.spec.parsed, self.sources).items()
        else:
            yield self.spec.response, self.response
            columns = self.columns
            yield from columns.suspects() if isinstance(columns, SparseColumns) else columns.items()
        yield from self.slopes.items()
        yield from _given(weights=self.weights, counts=self.counts, **self.offset_inputs or {})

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


def prepare(
    first: Any,
    second: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    missing: str | None = None,
    roles: Mapping[str, Any] | None = None,
    binary: bool = False,
    mode: Mode = "single",
    instrumented: bool = False,
    offsets: bool = False,
    classes: str = "",
) -> Sample:
    """Read ``(X, y)``, ``(formula, data)`` or ``(a FormulaSpec, data)``, which reuses what the spec learned.

    Plain float columns are not scanned unless something is learned from the rows: a pass that meets a
    non-finite value calls `Sample.without_nonfinite`.

    `roles` maps "weights", "counts", and labels such as "cluster", to columns or names, or to None.
    A formula may have fixed effects only if "absorb" is among them, even as None.
    `instrumented` says that the design has instruments, which the formula or the roles name.
    `offsets` says that the model takes them, from the formula and from the roles "offset" and "exposure".
    `binary` says that a response of two labels becomes 0 and 1.
    `classes`, which is "nominal" or "ordered", says that any labels become their positions. `mode` is one of:

    - "single": one fit of all the rows.
    - "batch": missing rows are settled at once, infinities and negative weights stay in place, and so do
      labels whose rows are all dropped. ``missing="keep"`` leaves gaps in place as NaN or the code -1.
    - "stream": the data is one chunk. A factor may have one level so far, the sample's spec adds the
      chunk's levels to those of a given spec, and a formula that learns from all rows is refused.
    - "design": the formula need not have a response.
    - "penalized": the design may be far wider, and its factors keep every level.
    """
    simple = (
        missing is data is None
        and not (roles or instrumented)
        and mode not in ("batch", "penalized")
        and type(intercept) is bool
    )
    if simple and (width := plain_width(first, second)):
        return Sample(array_spec(width, intercept), [first], len(first), second, "raise", NO_LABELS)

    check_options(intercept, None if mode == "batch" and missing == "keep" else missing)
    labels = dict(roles) if roles else {}
    weights, counts = labels.pop("weights", None), labels.pop("counts", None)
    instruments = take_instruments(labels) if instrumented else None
    known = {key: column for key in OFFSET_KEYS if (column := labels.pop(key, None)) is not None}
    if known and not offsets:
        raise TypeError(f"this model takes no {next(iter(known))}=; see fastreg.glm")
    coder = partial(code_classes, classes == "ordered") if classes else code_outcomes if binary else None
    if not isinstance(first, str | FormulaSpec):
        options = _Options(
            missing or "raise", weights, counts, labels, coder, mode, instruments, known if offsets else None
        )
        return _from_arrays(first, second, data, bool(intercept), options)
    if (second is None) == (data is None):
        raise TypeError("a formula needs its data, once: pass (formula, data) or (formula, data=data)")
    if instruments:
        raise TypeError(f"endog= and instruments= are for arrays; a formula names them itself, {USAGE}")
    if not intercept:
        raise FormulaError("intercept= is for arrays; add '- 1' to a formula to leave out the intercept")
    options = _Options(
        missing or "drop", weights, counts, labels, coder, mode, instruments, known if offsets else None
    )
    return _from_formula(first, Frame(data if second is None else second), options)


def check_options(intercept: Any, missing: Any) -> None:
    """Refuse values that these keywords do not have."""
    if missing not in (None, "drop", "raise"):
        raise ValueError(f'missing must be "drop" or "raise", not {missing!r}')
    if not isinstance(intercept, bool | np.bool_):
        raise TypeError(f"intercept must be True or False, not {intercept!r}")


class _Options(NamedTuple):
    missing: str
    weights: Any
    counts: Any
    labels: Mapping[str, Any]
    coder: Coder | None
    mode: Mode
    instruments: Mapping[str, Any] | None  # None unless the model has instruments
    offsets: Mapping[str, Any] | None  # None unless it takes them


def _from_arrays(X: Any, y: Any, data: Any, intercept: bool, options: _Options) -> Sample:
    if y is None:
        raise TypeError("the response is missing: pass (X, y) or (formula, data)")
    if isinstance(y, str) and data is None:
        raise TypeError(f"y is the text {y!r}: pass (X, y) with y a column of values, or (formula, data)")
    name = y if isinstance(y, str) else getattr(y, "name", None)
    name = name if isinstance(name, str) and name else "y"
    frame = Frame()
    intercept, instrumented = (
        intercept and options.labels.get("absorb") is None,
        options.instruments is not None,
    )
    if instrumented and X is None:
        spec, blocks = array_spec(0, True, name), []
    else:
        spec, blocks = read_design(X, intercept or instrumented, name, frame, options.mode == "penalized")
    if data is not None:
        nrows, frame = frame.nrows, Frame(data)
        if X is not None:
            frame.align(X, nrows or 0, "X")
    if options.instruments is not None:
        spec, blocks = joint_design(spec, blocks, intercept, frame, options.instruments)
    column = frame.argument(y, "y")[0]
    if options.coder and isinstance(column, Labels):
        column, outcomes = options.coder(column, name, ())
        spec = replace(spec, outcomes=outcomes)
    response = numeric(column, name)
    effects = _effects((), frame, options)
    weights, counts, labels, gapped = _keywords(frame, options, effects)
    sample = Sample(
        spec, blocks, len(response), response, options.missing, labels, weights, index=frame.index, data=data
    )
    sample.counts, sample.effects, sample.slopes, keep = counts, effects.effects, effects.slopes, None
    if options.offsets:
        sample.offset_inputs = _offset_inputs(frame, options)
        sample.offset = total_offset([], sample.offset_inputs)
    if _settles_gaps(options) or gapped:
        keep = complete_rows([*sample._inputs(), *_named(labels)], options.missing)
    return _finish(sample, keep, options.mode, gapped)


def _from_formula(formula: str | FormulaSpec, frame: Frame, options: _Options) -> Sample:
    given = formula if isinstance(formula, FormulaSpec) else None
    parsed = formula.parsed if isinstance(formula, FormulaSpec) else _parse(formula, frame, options)
    columns = {name: frame.column(name) for name in parsed.inputs if name not in parsed.shifts}
    effects = _effects(parsed.effects, frame, options)
    weights, counts, labels, gapped = _keywords(frame, options, effects)
    offset_inputs = _offset_inputs(frame, options)
    remembered = _complete_sources(parsed, given, frame, labels, columns, options.coder)
    nrows = frame.nrows or 0

    categorical = categorical_variables(parsed, columns)
    absorbed = "absorb" in labels
    spec = None if categorical or (given and given.levels) else numeric_spec(parsed, absorbed)
    needed = needed_values(parsed, columns)
    transformed = [(name, needed[name]) for name in parsed.transformed]
    keep = None
    if spec is None or _settles_gaps(options) or gapped or not all_finite(transformed):
        inputs = [
            *needed.items(),
            *_named(labels),
            *effects.slopes.items(),
            *_given(weights=weights, counts=counts, **offset_inputs),
        ]
        keep = complete_rows(inputs, options.missing)
        if options.mode != "batch":
            raise_nonfinite(transformed, keep)
    if spec is None:
        observed = observed_rows(keep if keep is None or keep.any() else None, _product(weights, counts))
        spec, columns = learn_spec(parsed, given, columns, nrows, observed, counts, options.mode, absorbed)
    if options.mode == "penalized":
        remembered["unpenalized"] = ()
    if remembered:
        spec = replace(spec, **remembered)

    blocks, response = spec.blocks(columns, nrows), spec.response_values(columns, nrows)
    sample = Sample(
        spec, blocks, nrows, response, options.missing, labels, weights, None, 0, frame.index, columns
    )
    sample.counts, sample.data = counts, frame.data
    sample.effects, sample.slopes = effects.effects, effects.slopes
    if offset_inputs or parsed.offsets:
        sample.offset = total_offset(spec.offsets(columns, nrows), offset_inputs)
        sample.offset_inputs = offset_inputs
    return _finish(sample, keep, options.mode, gapped)


def _complete_sources(
    parsed: Formula,
    given: FormulaSpec | None,
    frame: Frame,
    labels: Mapping[str, Labels],
    columns: dict[str, Column],
    coder: Coder | None,
) -> dict[str, Any]:
    """Add the lags to `columns`, and code a response of labels. Returns what the spec must remember."""
    remembered: dict[str, Any] = {}
    if parsed.shifts:
        known = given.panel if given else None
        shifted, remembered["panel"] = read_shifted(
            parsed, frame, labels.get("time"), labels.get("unit"), known
        )
        columns |= shifted
    if parsed.response and parsed.response.node.op == "name":
        name = parsed.response.label
        if coder and isinstance(columns[name], Labels):
            columns[name], remembered["outcomes"] = coder(
                columns[name], name, given.outcomes if given else ()
            )
        numeric(columns[name], name)
    return remembered


def _parse(text: str, frame: Frame, options: _Options) -> Formula:
    dot: tuple[str, ...] = ()
    if has_dot(text):
        roles = options.weights, options.counts, *options.labels.values(), *(options.offsets or {}).values()
        taken = [value for value in roles if isinstance(value, str)]
        dot = tuple(name for name in frame.keys if name not in taken)
        absorbed = columns_of(
            [*parse(text, dot).effects, *named_effects(options.labels.get("absorb"), frame)]
        )
        dot = tuple(name for name in dot if name not in absorbed)
    parsed = parse(text, dot)
    if parsed.endogenous and options.instruments is None:
        raise FormulaError("the formula has instruments, which this model does not take; use fastreg.iv")
    if options.instruments is not None and not parsed.endogenous:
        raise FormulaError(f"the formula names no instruments; give the endogenous terms theirs, {USAGE}")
    if parsed.offsets and options.offsets is None:
        raise FormulaError(
            "the formula has an offset, which this model does not take; use fastreg.glm, or for least squares "
            "subtract it from the response, as in I(y - o) ~ x"
        )
    if parsed.response is None and options.mode != "design":
        raise FormulaError(f"the formula {text[:60]!r} has no response; write it as 'y ~ x'")
    if options.mode == "stream":
        check_streamable(parsed)
    require_columns(parsed.mentioned + columns_of(parsed.effects), frame)
    return parsed


def _settles_gaps(options: _Options) -> bool:
    return options.mode == "batch" and options.missing != "keep"


def _effects(typed: tuple[Effect, ...], frame: Frame, options: _Options) -> EffectColumns:
    if "absorb" in options.labels:
        found = read_effects(typed, options.labels["absorb"], frame)
        if options.mode == "batch" and (len(found.effects) > 1 or found.slopes):
            raise FormulaError("a batch absorbs one factor, without slopes; put the others among the terms")
        return found
    if typed:
        raise FormulaError(
            f"this function takes no fixed effects after '|'; write C({typed[0].variables[0]}) among the terms"
        )
    return NO_EFFECTS


def _keywords(
    frame: Frame, options: _Options, effects: EffectColumns
) -> tuple[np.ndarray | None, np.ndarray | None, dict[str, Labels], bool]:
    """The weights, the counts, the labels, and whether any label is missing."""
    weights = None if options.weights is None else numeric(*frame.argument(options.weights, "weights"))
    counts = None if options.counts is None else numeric(*frame.argument(options.counts, "counts"))
    if counts is not None:
        raise_uncountable(counts)
    found, gapped = effects.labels(), effects.gapped
    for keyword, values in options.labels.items():
        if isinstance(values, str) and values in effects.variables and keyword != "absorb":
            found[keyword] = effects.variables[values]
        elif values is not None and keyword != "absorb":
            column, name = frame.argument(values, keyword)
            found[keyword] = factorize(column, name)._replace(name=name)
            gapped = gapped or has_gaps(column, found[keyword])
    if not frame.nrows:
        raise NoRowsError("the data has no rows")
    return weights, counts, found, gapped


def _offset_inputs(frame: Frame, options: _Options) -> dict[str, np.ndarray]:
    return {key: numeric(*frame.argument(given, key)) for key, given in (options.offsets or {}).items()}


def _given(**columns: np.ndarray | None) -> list[tuple[str, Column]]:
    return [(name, column) for name, column in columns.items() if column is not None]


def _product(weights: np.ndarray | None, counts: np.ndarray | None) -> np.ndarray | None:
    if weights is None or counts is None:
        return counts if weights is None else weights
    return np.multiply(weights, counts, dtype=np.float64)


def _named(labels: Mapping[str, Labels]) -> list[tuple[str, Column]]:
    return [(column.name, column) for column in labels.values()]


def _finish(sample: Sample, keep: np.ndarray | None, mode: Mode, gapped: bool) -> Sample:
    """Check the labels of the kept rows if any is missing, and apply the mask."""
    for keyword, column in sample.labels.items() if gapped else ():
        gaps = missing_rows(column)
        row = None if gaps is None else first_row(gaps, None if sample.missing == "keep" else keep)
        if row is not None:
            raise DataError(
                f"the {keyword} label {column.name!r} is missing in row {row}; fix or drop that row"
            )
    ndropped = 0 if keep is None else sample.nrows - int(keep.sum())
    if mode == "batch":
        sample.labels = {keyword: compact(column) for keyword, column in sample.labels.items()}
        if keep is not None and sample.missing != "keep":
            sample.rows, sample.ndropped = np.flatnonzero(keep), ndropped
        return sample
    unweighted = sample.weights is None and sample.counts is None
    if keep is None and not sample.labels and (unweighted or sample.sources is None):
        return sample
    return _restrict(sample, keep, ndropped)


def _restrict(sample: Sample, keep: np.ndarray | None, ndropped: int) -> Sample:
    """The sample on the rows of a mask, with only the labels that those rows have."""
    observed = observed_rows(keep, sample.total_weights)
    # One column may have several roles, as when the errors are clustered by an absorbed factor.
    distinct = {id(column): column for column in sample.labels.values()}
    compacted = {key: compact(column, observed) for key, column in distinct.items()}
    labels = {keyword: compacted[id(column)] for keyword, column in sample.labels.items()}
    if observed is not keep:
        # A row of weight 0 stays and gets a fitted value, unless its level has vanished.
        for column in (*labels.values(), *sample.blocks):
            if isinstance(column, Labels | Coded) and column.codes.min() < 0:
                keep = column.codes >= 0 if keep is None else keep & (column.codes >= 0)
    return replace(
        sample, labels=labels, rows=None if keep is None else np.flatnonzero(keep), ndropped=ndropped
    )


def by_labels(by: Any) -> dict[str, Any]:
    """The roles of a `by` keyword."""
    return {} if by is None else {f"by{i or ''}": column for i, column in enumerate(listed_columns(by))}


def key_labels(sample: Sample) -> list[Labels]:
    """What `prepare` made of those."""
    return [labels for keyword, labels in sample.labels.items() if keyword.startswith("by")]
