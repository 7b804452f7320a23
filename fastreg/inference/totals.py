"""The sums of the scores within groups of rows, when the rows come in chunks."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations

import numpy as np

from fastreg.data.training import Source, Training
from fastreg.frames.factors import Declared, Labels, check_spelling, cross
from fastreg.frames.levels import plain
from fastreg.frames.spelling import check_levels
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.scores import meat

# From rows, their codes and the number of those: a row of sums for each code.
Summer = Callable[[Training, np.ndarray, int], np.ndarray]


@dataclass
class Totals:
    """Each group's sum of scores. A group is known by its label, or by a tuple of several."""

    name: str
    order: int  # how many labels make a group
    places: dict[Hashable, int]
    table: np.ndarray  # it may have spare rows
    declared: bool = False  # the labels are categories

    @property
    def sums(self) -> np.ndarray:
        return self.table[: len(self.places)]


def groupings(rows: Training, roles: Sequence[str]) -> list[tuple[Labels, ...]]:
    """Every subset of the labels that the rows have in these roles, the single ones first."""
    ways = [rows.sample.labels[role] for role in roles if role in rows.sample.labels]
    return [subset for size in range(len(ways)) for subset in combinations(ways, size + 1)]


def score_totals(solution: Solution, source: Source, roles: Sequence[str]) -> list[Totals]:
    """The `group_totals` of the scores."""
    return group_totals(partial(_scores, solution), source, roles)


def _scores(solution: Solution, rows: Training, codes: np.ndarray, count: int) -> np.ndarray:
    return meat.scores(rows.design, solution, codes, count, rows.threads)


def group_totals(summer: Summer, source: Source, roles: Sequence[str]) -> list[Totals]:
    """The totals for each of the `groupings`, in one pass."""
    totals = source.reduce(partial(_chunk_totals, summer, roles), _add_totals)
    for total in totals:
        check_spelling(total.places, total.name)
        if total.order == 1:  # two spellings of a label may lie in different chunks
            check_levels(total.places, total.name, total.declared)
    return totals


def _chunk_totals(summer: Summer, roles: Sequence[str], rows: Training) -> list[Totals]:
    totals = []
    for ways in groupings(rows, roles):
        groups = reduce(cross, ways)
        names = [list(map(plain, way.levels.tolist())) for way in ways]
        keys: Sequence[Hashable] = names[0]
        if len(ways) > 1:
            member = np.empty(len(groups.levels) + 1, np.intp)  # a row of each group; the last takes code −1
            member[groups.codes] = np.arange(len(groups.codes))
            codes = (way.codes[member[:-1]].tolist() for way in ways)
            labels = ([own[code] for code in column] for own, column in zip(names, codes, strict=True))
            keys = list(zip(*labels, strict=True))
        sums = summer(rows, groups.codes, len(keys))
        places = {key: place for place, key in enumerate(keys)}
        totals.append(Totals(groups.name, len(ways), places, sums, isinstance(groups, Declared)))
    return totals


def _add_totals(left: list[Totals], right: list[Totals]) -> list[Totals]:
    for total, part in zip(left, right, strict=True):
        places = [total.places.setdefault(key, len(total.places)) for key in part.places]
        if len(total.places) > len(total.table):  # Doubling keeps the copying linear.
            total.table = np.pad(total.table, [(0, len(total.places)), (0, 0)])
        total.table[places] += part.sums
    return left
