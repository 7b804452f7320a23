"""Absorbed factors in a stream. Only the moments within the first one's levels are kept, and each level's means.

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
from fastreg.data.sample import Sample
from fastreg.data.training import Training, check_binary
from fastreg.data.weighting import weighting_of
from fastreg.estimators.dummies import Dummy, Partialled, check_dummies, dummy_blocks, partial_out
from fastreg.estimators.fixed_effects import Absorbed, Recovered
from fastreg.estimators.instrumented import allow_for_centres
from fastreg.estimators.projection import Projection
from fastreg.estimators.roster import Roster, with_room
from fastreg.estimators.state import State, columns_of, with_every_level
from fastreg.frames.screening import NoRowsError
from fastreg.kernels.data import grouping
from fastreg.kernels.data.designs import Design
from fastreg.kernels.data.moments import Moments


class LevelTable(NamedTuple):
    """A row for each level. A mean is `origins + offsets`, which keeps the digits of large values."""

    weights: np.ndarray
    origins: np.ndarray  # a column for each regressor, and then the response
    offsets: np.ndarray

    def take(self, places: np.ndarray | slice) -> "LevelTable":
        return LevelTable(*(part[places] for part in self))

    def aligned(self, own: Sequence[Hashable], names: Sequence[Hashable]) -> "LevelTable":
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
    rosters: tuple[Roster, ...]  # of each factor
    table: LevelTable  # of the first

    @classmethod
    def of(cls, rows: Training, binary: bool) -> "Within":
        """The state of one chunk."""
        effects = rows.sample.effects
        if sloped := [effect for effect in effects if effect.slopes]:
            raise DataError(
                f"a stream cannot absorb the slopes {sloped[0].label}; fit in memory, or write them among the "
                "terms, as in y ~ x + C(state):year | state"
            )
        check_dummies(sum(len(factor.levels) for factor in rows.sample.effect_labels[1:]), effects[0].name)
        while (found := _measure(rows)) is None:
            rows = rows.cleaned()
        sample, (moments, *table) = rows.sample, found
        if binary:
            check_binary(sample)
        rosters = tuple(Roster.of(rows, position) for position in range(len(effects)))
        dummies = tuple(Dummy(j, level) for j, roster in enumerate(rosters[1:]) for level in roster.places)
        weighting = weighting_of(sample, binary, chunk=True)
        return cls(
            State(sample.spec, moments, sample.ndropped, weighting, dummies), rosters, LevelTable(*table)
        )

    def __add__(self, other: "Within") -> "Within":
        state, first, known = self.state + other.state, self.rosters[0], len(self.rosters[0].places)
        check_dummies(len(state.dummies), first.effect.name)
        table, part = (own.table.aligned(own.state.columns, state.columns) for own in (self, other))
        places, *_ = (mine.enrol(theirs) for mine, theirs in zip(self.rosters, other.rosters, strict=True))
        table = LevelTable(*(with_room(own, len(first.places)) for own in table))
        new, shared = np.flatnonzero(places >= known), np.flatnonzero(places < known)
        for mine, theirs in zip(table, part, strict=True):
            mine[places[new]] = theirs[new]
        if len(shared):
            state = replace(state, moments=state.moments + _pool(table, places[shared], part.take(shared)))
        return replace(self, state=state, table=table)

    def finished(self, drop_singletons: bool) -> tuple[State, "Levels"]:
        """The state of the rows in use, net of every factor, and the levels with the columns of its final spec."""
        observations = self.rosters[0].observations[: len(self.rosters[0].places)]
        alone = (observations == 1) & drop_singletons
        if alone.all():
            raise NoRowsError("no rows are left: each is alone in its level of the fixed effects")
        # Last to first, so that it is a factor's first level that is left out.
        dummies = [
            Dummy(j, key) for j, own in enumerate(self.rosters[1:]) for key in own.ordered.levels[::-1]
        ]
        regressors = columns_of(self.state.spec)
        columns = (*regressors, *dummies)
        table = self.table.take(slice(len(alone))).aligned(self.state.columns, columns)
        moments = _without_rows(self.state.aligned(columns), table.weights, alone)
        # A level's sum is rounded once for each of its rows.
        sizes = 2 * _root_mean_squares(table.origins, table.weights * ~alone)
        sizes += np.sqrt(np.diag(moments.hi)[1:] / moments.hi[0, 0] * observations.max())
        further = None
        if dummies:
            partialled = partial_out(moments, len(dummies), sizes)
            further = _further(self.rosters[1:], dummies, table, partialled, moments)
            sizes = np.append(sizes[: len(regressors)], sizes[-1])
            sizes += 2 * _root_mean_squares(
                further.coefficients, np.einsum("gd,g->d", further.shares, table.weights)
            )
            moments = partialled.moments
        allow_for_centres(moments, sizes)
        state = replace(self.state, moments=moments, dummies=())
        names = state.final_spec.names
        kept = [*map({name: j for j, name in enumerate(regressors)}.__getitem__, names), -1]
        if further is not None:
            further = further._replace(coefficients=further.coefficients[:, kept])
        return state, Levels.of(self.rosters, table.aligned(columns, names), alone, further, sizes[kept])


def _without_rows(moments: Moments, weights: np.ndarray, alone: np.ndarray) -> Moments:
    """Singletons are zero within their levels, so they have only to be taken from the counts."""
    moments = moments.shifted(moments.shift)
    census = moments.census
    census["positive"] -= alone.sum()
    census["log_weights"] -= np.log(weights[alone]).sum()
    moments.census = census
    moments.hi[0, 0], moments.lo[0, 0] = (weights * ~alone).sum(), 0
    return moments


def _root_mean_squares(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("g,gj,gj->j", weights / weights.sum(), columns, columns))


class Further(NamedTuple):
    """The factors after the first, with their levels one after another, each in its roster's order."""

    coefficients: np.ndarray  # each level's effect on each regressor, and on the response
    shares: np.ndarray  # of each level, in the weight of each of the first factor's
    null: np.ndarray
    rank: int
    explained: float  # of the response's sum of squares within the first factor's levels


def _further(
    rosters: Sequence[Roster], dummies: list[Dummy], table: LevelTable, found: Partialled, moments: Moments
) -> Further:
    place = {dummy: j for j, dummy in enumerate(dummies)}
    order = np.array([place[Dummy(j, key)] for j, own in enumerate(rosters) for key in own.places])
    columns = order - len(dummies) - 1
    shares = table.origins[:, columns] + table.offsets[:, columns]
    explained = max(float(moments.hi[-1, -1] - found.moments.hi[-1, -1]), 0)
    return Further(found.coefficients[order], shares, found.null[order], found.rank, explained)


def _measure(rows: Training) -> tuple[Moments, np.ndarray, np.ndarray, np.ndarray] | None:
    """The moments within the levels, and the levels' weights and means. None if some row cannot be used."""
    sample, threads = with_every_level(rows.sample), rows.threads
    factor, *further = sample.effect_labels
    sample = replace(sample, blocks=[*sample.blocks, *dummy_blocks(further)])
    layer, tables = Layer(factor.codes.astype(np.int32), len(factor.levels)), []
    rows = Training(sample, threads)
    for _ in range(2):  # The second round finds the rounding of the first one's means.
        sums = grouping.sums(rows.design, layer.codes, layer.nlevels, threads)
        if not np.isfinite(sums).all():
            return None
        tables.append(sums[:, 1:] / sums[:, :1])
        rows = Training(sample, threads, _centres([layer], *tables))
    moments = Moments.of(rows.design, True, threads)
    return (moments, sums[:, 0].copy(), tables[0], tables[1]) if moments.status == Status.OK else None


def _centres(layers: Sequence[Layer], *tables: np.ndarray) -> Centres:
    # Their sizes would matter only to a solver that is given these rows.
    return Centres(tuple(layers), tables, *np.zeros((2, tables[0].shape[1])))


def _pool(table: LevelTable, places: np.ndarray, part: LevelTable) -> Moments:
    """Add a part's levels to the table's own, and return the moments that lie between their means."""
    gaps = (part.origins - table.origins[places]) + (part.offsets - table.offsets[places])
    earlier = table.weights[places]
    share = part.weights / (earlier + part.weights)
    table.offsets[places] += gaps * share[:, None]
    table.weights[places] += part.weights
    blocks = [gaps[:, :-1]] if gaps.shape[1] > 1 else []
    between = Moments.of(Design(blocks, len(gaps), gaps[:, -1], earlier * share, False), True, 1)
    for square in between.hi, between.lo:  # They are no observations, and have no mean.
        square[0] = square[:, 0] = 0
    between.census = Moments(0).census
    return between


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels of the whole stream."""

    rosters: tuple[Roster, ...]
    tables: tuple[np.ndarray, np.ndarray]  # as those of `Centres`, in the rosters' order
    alone: np.ndarray  # whether each level of the first factor is a singleton that is dropped
    null: np.ndarray  # random null vectors of the effects' columns
    nlevels: tuple[int, ...]  # of each factor, in the rows used
    rank: int
    between: float
    sizes: np.ndarray  # of what is subtracted from each column

    @classmethod
    def of(
        cls,
        rosters: tuple[Roster, ...],
        table: LevelTable,
        alone: np.ndarray,
        further: Further | None,
        sizes: np.ndarray,
    ) -> "Levels":
        weights = table.weights * ~alone
        means = (table.origins[:, -1] - table.origins[0, -1]) + table.offsets[:, -1]
        between = float(np.sum(weights * (means - np.average(means, weights=weights)) ** 2))
        used = int(np.count_nonzero(weights))
        if further is None:
            tables, null = (table.origins, table.offsets), np.empty((len(alone), 0))
            return cls(rosters, tables, alone, null, (used,), used, between, sizes)

        def with_first(rows: np.ndarray) -> np.ndarray:
            """The further factors' coefficients, after the first one's that cancel their means."""
            return np.vstack([-np.einsum("gd,dj->gj", further.shares, rows), rows])

        padding = [(0, len(further.coefficients)), (0, 0)]
        tables = (
            np.pad(table.origins, padding),
            np.pad(table.offsets, padding) + with_first(further.coefficients),
        )
        present = _by_factor(rosters[1:], (further.shares != 0)[~alone].any(axis=0))
        nlevels = used, *(int(own.sum()) for own in present)
        null, between = with_first(further.null), between + further.explained
        return cls(rosters, tables, alone, null, nlevels, used + further.rank, between, sizes)

    def centred(self, sample: Sample, threads: int | None) -> Training:
        """A chunk's rows in a later pass: without the singletons, and less their effects."""
        first = sample.effect_labels[0]
        if (alone := self.alone[self.rosters[0].places_of(first)]).any():
            used = Training(sample, threads).rows
            sample = sample.without(used[alone[first.codes[used]]], "singleton")
        layers, places, start = [], [], 0
        for roster, factor in zip(self.rosters, sample.effect_labels, strict=True):
            layers.append(Layer(factor.codes.astype(np.int32), len(factor.levels)))
            places.append(start + roster.places_of(factor))
            start += len(roster.places)
        rows = np.concatenate(places)
        return Training(sample, threads, _centres(layers, *(table[rows] for table in self.tables)))

    @property
    def table(self) -> np.ndarray:
        """The effects on each column, with the levels sorted and the factors in the order of a `Projection`."""
        parts = self._in_order(self.tables[0] + self.tables[1])
        factors = [(Layer(np.empty(0, np.int32), len(part)),) for part in parts]
        return np.vstack([parts[factor] for factor in Projection(factors, None, None, None).order])

    def _in_order(self, table: np.ndarray) -> list[np.ndarray]:
        parts = zip(self.rosters, _by_factor(self.rosters, table), strict=True)
        return [part[np.argsort(roster.ordered.codes)] for roster, part in parts]

    def absorbed(self, residual: np.ndarray) -> Absorbed:
        """The effects. `residual` combines the regressors and the response into y − Xβ."""
        effects = np.einsum("gj,j->g", self.tables[0] + self.tables[1], residual)
        parts = zip(self._in_order(effects), self._in_order(self.null), strict=True)
        return Absorbed(
            tuple(roster.coding for roster in self.rosters),
            self.nlevels,
            self.rank,
            self.between,
            tuple(Recovered(estimates[None], null[None]) for estimates, null in parts),
            tuple(bool(roster.nested.any()) for roster in self.rosters),
        )


def _by_factor(rosters: Sequence[Roster], table: np.ndarray) -> list[np.ndarray]:
    return np.split(table, np.cumsum([len(roster.places) for roster in rosters[:-1]], dtype=int))
