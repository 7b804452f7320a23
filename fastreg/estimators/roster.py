"""The levels of an absorbed factor that a stream has met so far."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.effects import records
from fastreg.data.sample import CLUSTER_KEYS
from fastreg.data.training import Training
from fastreg.estimators.fixed_effects import Coding, keys_of_levels
from fastreg.formula.effects import Effect
from fastreg.frames.factors import Declared, Labels, objects, sort_levels
from fastreg.frames.spelling import check_levels
from fastreg.kernels.data import grouping


@dataclass(eq=False)
class Roster:
    """The levels in the order of their arrival. The arrays have a row for each, and may have spare ones."""

    effect: Effect
    declared: bool
    places: dict[Hashable, int]
    observations: np.ndarray
    clusters: np.ndarray  # for each way of clustering, the label of one of the level's rows
    nested: np.ndarray  # for each way of clustering, whether every level so far lies in one cluster

    @classmethod
    def of(cls, rows: Training, position: int) -> "Roster":
        """The levels of one of a chunk's factors."""
        sample, observed = rows.sample, rows.observed
        factor = sample.effect_labels[position]
        codes, count = factor.codes[observed], len(factor.levels)
        member = np.empty(count, np.intp)  # a row of each level
        member[codes] = observed
        ways = [sample.labels[key] for key in CLUSTER_KEYS if key in sample.labels]
        clusters = np.empty((count, len(ways)), object)
        for column, way in zip(clusters.T, ways, strict=True):
            column[:] = keys_of_levels(way.levels)[way.codes[member]]
        return cls(
            sample.effects[position],
            isinstance(factor, Declared),
            dict(zip(keys_of_levels(factor.levels), range(count), strict=True)),
            np.bincount(codes, None if sample.counts is None else sample.counts[observed]).astype(np.float64),
            clusters,
            np.array([grouping.nested(codes, count, way.codes[observed]) for way in ways], bool),
        )

    def enrol(self, other: "Roster") -> np.ndarray:
        """Add the levels of later rows, and return their places here."""
        known = len(self.places)
        places = np.array([self.places.setdefault(key, len(self.places)) for key in other.places])
        self.observations = with_room(self.observations, len(self.places))
        self.clusters = with_room(self.clusters, len(self.places))
        new = np.flatnonzero(places >= known)
        self.observations[places[new]], self.clusters[places[new]] = 0, other.clusters[new]
        self.observations[places] += other.observations[: len(places)]
        self.nested &= other.nested & (self.clusters[places] == other.clusters[: len(places)]).all(axis=0)
        return places

    def places_of(self, factor: Labels) -> np.ndarray:
        """The place of each of a chunk's levels, in a later pass."""
        places = np.array([self.places.get(key, -1) for key in keys_of_levels(factor.levels)])
        if places.min() < 0:
            raise DataError(
                f"{factor.name!r} has a level that it did not have; each pass must give the same rows"
            )
        return places

    @cached_property
    def ordered(self) -> Labels:
        """Once all have arrived, the sorted levels, and the position among them of each place."""
        check_levels(self.places, self.effect.name, self.declared)
        return sort_levels(np.arange(len(self.places)), list(self.places), self.effect.name)

    @property
    def coding(self) -> Coding:
        levels = self.ordered.levels
        if len(self.effect.variables) > 1:
            levels = records(list(map(objects, zip(*levels, strict=True))))
        return Coding(self.effect, levels, np.empty((0, len(levels))))


def with_room(table: np.ndarray, count: int) -> np.ndarray:
    """The table with at least this many rows. Doubling keeps the copying linear."""
    return table if count <= len(table) else np.resize(table, (2 * count, *table.shape[1:]))
