"""One absorbed factor in a stream. Only the moments within its levels are kept, and each level's means.

When two sets of rows share a level, their moments add up, and so does what lies between their two means of it:
wa·wb/(wa + wb) times the square of the difference. Nothing is subtracted, so nothing cancels.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastreg.core.errors import DataError
from fastreg.core.status import Status
from fastreg.data.centres import Centres, Layer
from fastreg.data.effects import records
from fastreg.data.sample import CLUSTER_KEYS, Sample
from fastreg.data.training import Training, check_binary
from fastreg.data.weighting import weighting_of
from fastreg.estimators.fixed_effects import Absorbed, Coding, Recovered, keys_of_levels
from fastreg.estimators.instrumented import allow_for_centres
from fastreg.estimators.state import State, columns_of, with_every_level
from fastreg.formula.effects import Effect
from fastreg.frames.factors import Declared, Labels, objects, sort_levels
from fastreg.frames.screening import NoRowsError
from fastreg.frames.spelling import check_levels
from fastreg.kernels.data import grouping
from fastreg.kernels.data.designs import Design
from fastreg.kernels.data.moments import Moments


class LevelTable(NamedTuple):
    """A row for each level. A mean is `origins + offsets`, which keeps the digits of large values."""

    observations: np.ndarray
    weights: np.ndarray
    origins: np.ndarray  # a column for each regressor, and then the response
    offsets: np.ndarray
    clusters: np.ndarray  # for each way of clustering, the label of one of the level's rows

    def take(self, places: np.ndarray | slice) -> "LevelTable":
        return LevelTable(*(part[places] for part in self))

    def aligned(self, own: Sequence[str], names: Sequence[str]) -> "LevelTable":
        """With the columns `names` in place of its `own`. A column that it lacks is zero."""
        if own == names:
            return self
        place = {name: j for j, name in enumerate(own)}
        columns = np.array([*(place.get(name, -1) for name in names), len(own)])
        origins, offsets = (
            part.take(columns, axis=1) * (columns >= 0) for part in (self.origins, self.offsets)
        )
        return self._replace(origins=origins, offsets=offsets)


@dataclass(eq=False)
class Within:
    """What least squares keeps of the chunks so far. Adding to it writes to its table, which has spare rows."""

    state: State
    effect: Effect
    declared: bool
    places: dict[Hashable, int]
    table: LevelTable
    nested: np.ndarray  # for each way of clustering, whether every level so far lies in one cluster

    @classmethod
    def of(cls, rows: Training, binary: bool) -> "Within":
        """The state of one chunk."""
        effect, *others = rows.sample.effects
        if others or effect.slopes:
            raise DataError(
                "a stream absorbs one factor, without slopes; absorb the one with the most levels, and write the "
                "others among the terms, as in y ~ x + C(year) | firm"
            )
        while (found := _measure(rows)) is None:
            rows = rows.cleaned()
        sample, (moments, weights, origins, offsets) = rows.sample, found
        if binary:
            check_binary(sample)
        (factor,), observed = sample.effect_labels, rows.observed
        codes, counts = factor.codes[observed], None if sample.counts is None else sample.counts[observed]
        member = np.empty(len(weights), np.intp)  # a row of each level
        member[codes] = observed
        ways = [sample.labels[key] for key in CLUSTER_KEYS if key in sample.labels]
        clusters = np.empty((len(weights), len(ways)), object)
        for column, way in zip(clusters.T, ways, strict=True):
            column[:] = keys_of_levels(way.levels)[way.codes[member]]
        return cls(
            State(sample.spec, moments, sample.ndropped, weighting_of(sample, binary, chunk=True)),
            effect,
            isinstance(factor, Declared),
            dict(zip(keys_of_levels(factor.levels), range(len(weights)), strict=True)),
            LevelTable(np.bincount(codes, counts).astype(np.float64), weights, origins, offsets, clusters),
            np.array([grouping.nested(codes, len(weights), way.codes[observed]) for way in ways], bool),
        )

    def __add__(self, other: "Within") -> "Within":
        state, known = self.state + other.state, len(self.places)
        table, part = (
            own.table.aligned(columns_of(own.state.spec), columns_of(state.spec)) for own in (self, other)
        )
        places = np.array([self.places.setdefault(key, len(self.places)) for key in other.places])
        if len(self.places) > len(table.weights):  # Doubling keeps the copying linear.
            table = LevelTable(*(np.resize(own, (2 * len(self.places), *own.shape[1:])) for own in table))
        new, shared = np.flatnonzero(places >= known), np.flatnonzero(places < known)
        for mine, theirs in zip(table, part, strict=True):
            mine[places[new]] = theirs[new]
        nested = self.nested & other.nested
        if len(shared):
            nested &= (table.clusters[places[shared]] == part.clusters[shared]).all(axis=0)
            state = replace(state, moments=state.moments + _pool(table, places[shared], part.take(shared)))
        return replace(self, state=state, table=table, nested=nested)

    def finished(self, drop_singletons: bool) -> tuple[State, "Levels"]:
        """The state of the rows in use, and the levels with the columns of its final spec."""
        table, moments = (
            self.table.take(slice(len(self.places))),
            self.state.moments.shifted(self.state.moments.shift),
        )
        alone = (table.observations == 1) & drop_singletons
        if alone.all():
            raise NoRowsError("no rows are left: each is alone in its level of the fixed effects")
        census = moments.census
        census["positive"] -= alone.sum()
        census["log_weights"] -= np.log(table.weights[alone]).sum()
        moments.census, weights = census, table.weights * ~alone
        moments.hi[0, 0], moments.lo[0, 0] = weights.sum(), 0
        # A level's sum is rounded once for each of its rows.
        spread = np.sqrt(np.diag(moments.hi)[1:] / weights.sum() * table.observations.max())
        sizes = (
            2 * np.sqrt(np.einsum("g,gj,gj->j", weights / weights.sum(), table.origins, table.origins))
            + spread
        )
        allow_for_centres(moments, sizes)
        state = replace(self.state, moments=moments)
        check_levels(self.places, self.effect.name, self.declared)
        table = table.aligned(columns_of(state.spec), state.final_spec.names)
        return state, Levels(self.effect, self.places, table, alone, bool(self.nested.any()))


def _measure(rows: Training) -> tuple[Moments, np.ndarray, np.ndarray, np.ndarray] | None:
    """The moments within the levels, and the levels' weights and means. None if some row cannot be used."""
    sample, threads = with_every_level(rows.sample), rows.threads
    (factor,) = sample.effect_labels
    layer, tables = Layer(factor.codes.astype(np.int32), len(factor.levels)), []
    rows = Training(sample, threads)
    for _ in range(2):  # The second round finds the rounding of the first one's means.
        sums = grouping.sums(rows.design, layer.codes, layer.nlevels, threads)
        if not np.isfinite(sums).all():
            return None
        tables.append(sums[:, 1:] / sums[:, :1])
        rows = Training(sample, threads, _centres(layer, *tables))
    moments = Moments.of(rows.design, True, threads)
    return (moments, sums[:, 0].copy(), tables[0], tables[1]) if moments.status == Status.OK else None


def _centres(layer: Layer, *tables: np.ndarray) -> Centres:
    # Their sizes would matter only to a solver that is given these rows.
    return Centres((layer,), tables, *np.zeros((2, tables[0].shape[1])))


def _pool(table: LevelTable, places: np.ndarray, part: LevelTable) -> Moments:
    """Add a part's levels to the table's own, and return the moments that lie between their means."""
    gaps = (part.origins - table.origins[places]) + (part.offsets - table.offsets[places])
    earlier = table.weights[places]
    share = part.weights / (earlier + part.weights)
    table.offsets[places] += gaps * share[:, None]
    table.weights[places] += part.weights
    table.observations[places] += part.observations
    blocks = [gaps[:, :-1]] if gaps.shape[1] > 1 else []
    between = Moments.of(Design(blocks, len(gaps), gaps[:, -1], earlier * share, False), True, 1)
    for square in between.hi, between.lo:  # They are no observations, and have no mean.
        square[0] = square[:, 0] = 0
    between.census = Moments(0).census
    return between


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels of the whole stream."""

    effect: Effect
    places: dict[Hashable, int]
    table: LevelTable
    alone: np.ndarray  # whether each is a singleton that is dropped
    nested: bool  # in some way of clustering

    def centred(self, sample: Sample, threads: int | None) -> Training:
        """A chunk's rows in a later pass: without the singletons, and less their levels' means."""
        places = self._places_of(sample.effect_labels[0])
        if self.alone[places].any():
            used = Training(sample, threads).rows
            sample = sample.without(
                used[self.alone[places][sample.effect_labels[0].codes[used]]], "singleton"
            )
            places = self._places_of(sample.effect_labels[0])
        layer = Layer(sample.effect_labels[0].codes.astype(np.int32), len(places))
        return Training(
            sample, threads, _centres(layer, self.table.origins[places], self.table.offsets[places])
        )

    def _places_of(self, factor: Labels) -> np.ndarray:
        places = np.array([self.places.get(key, -1) for key in keys_of_levels(factor.levels)])
        if places.min() < 0:
            raise DataError(
                f"{factor.name!r} has a level that it did not have; each pass must give the same rows"
            )
        return places

    def absorbed(self, residual: np.ndarray) -> Absorbed:
        """The effects. `residual` combines the regressors and the response into y − Xβ."""
        table, keys = (
            self.table,
            sort_levels(np.arange(len(self.places)), list(self.places), self.effect.name),
        )
        estimates = np.empty((1, len(self.places)))
        estimates[0, keys.codes] = np.einsum("gj,j->g", table.origins + table.offsets, residual)
        weights, means = (
            table.weights * ~self.alone,
            (table.origins[:, -1] - table.origins[0, -1]) + table.offsets[:, -1],
        )
        between = float(np.sum(weights * (means - np.average(means, weights=weights)) ** 2))
        combined = len(self.effect.variables) > 1
        levels = records(list(map(objects, zip(*keys.levels, strict=True)))) if combined else keys.levels
        coding, used = Coding(self.effect, levels, np.empty((0, len(levels)))), int(np.count_nonzero(weights))
        recovered = Recovered(estimates, np.empty((*estimates.shape, 0)))
        return Absorbed((coding,), (used,), used, between, (recovered,), self.nested)
