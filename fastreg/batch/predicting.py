"""The means of a batch's own rows, and of new ones."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastreg.batch.cells import Cells, observed_rows
from fastreg.batch.cuts import ByGroup, ByResponse
from fastreg.batch.fits import Fits, predictor, predictor_of_all
from fastreg.core.errors import DataError
from fastreg.data.training import sample_design
from fastreg.estimators.model import Method
from fastreg.formula.spec import Spec
from fastreg.formula.unseen import tolerates_unseen, without_unseen
from fastreg.frames.factors import Labels, factorize, objects
from fastreg.frames.frame import Frame, as_frame, column_beside, is_frame, listed_columns
from fastreg.frames.keys import group_rows, joint_codes
from fastreg.frames.levels import listing, plain, recode
from fastreg.kernels.data.designs import Design


def mean(method: Method, eta: np.ndarray) -> np.ndarray:
    """The mean for each linear predictor."""
    return eta if method.model.least_squares else method.model.family.means(eta.ravel())[0].reshape(eta.shape)


def with_offset(eta: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
    """`eta` has a row for each value of the offset."""
    return eta if offset is None else (eta.T + offset).T


def _with_effects(
    fits: Fits, design: Design, owners: np.ndarray, cells: Cells, found: np.ndarray
) -> np.ndarray:
    """The linear predictor of rows in the cells `found`."""

    def relative(rows: np.ndarray, along: np.ndarray, slack: np.ndarray) -> None:
        along[:, cells.columns] -= cells.along[found[rows]]
        slack[:, cells.columns] += cells.slack[found[rows]]

    return (
        predictor(fits, design, np.where(found < 0, -1, owners), relative)
        + np.append(cells.effects, np.nan)[found]
    )


def fitted_groups(method: Method, cut: ByGroup, fits: Fits, cells: Cells | None) -> np.ndarray:
    """Each input row's mean under the fit of its group."""
    sample, owners = cut.sample, cut.owners
    design = sample_design(sample, None)
    if cells is None:
        return mean(method, with_offset(predictor(fits, design, owners), sample.offset))
    found = cells.find(owners, sample.labels["absorb"].codes)
    if method.singletons == "drop":
        observed = observed_rows(cut, fits)
        counts = None if sample.counts is None else sample.counts[observed]
        found[np.bincount(found[observed], counts, len(cells.keys) + 1)[found] == 1] = -1
    return mean(method, with_offset(_with_effects(fits, design, owners, cells, found), sample.offset))


def fitted_responses(method: Method, cut: ByResponse, fits: Fits) -> np.ndarray:
    """Each input row's mean under the fit of each response that it has."""
    sample = cut.sample
    eta = np.full(cut.responses.matrix.shape, np.nan)
    eta[slice(None) if sample.rows is None else sample.rows] = predictor_of_all(
        fits, sample_design(sample, sample.rows)
    )
    eta[np.isnan(cut.responses.matrix)] = np.nan
    return mean(method, with_offset(eta, sample.offset))


class NewRows(NamedTuple):
    """Rows to predict. If `tolerant`, a key or a level that no fit saw gives NaN, and not an error."""

    data: Any
    design: Design
    tolerant: bool

    @classmethod
    def read(cls, spec: Spec, new: Any, unseen: str) -> "NewRows":
        tolerant = tolerates_unseen(unseen)
        blocks, nrows = spec.encode(without_unseen(spec, new) if tolerant else new)
        return cls(as_frame(new), Design(blocks, nrows, intercept=spec.intercept), tolerant)

    def _has(self, names: list[str]) -> bool:
        return is_frame(self.data) and Frame(self.data).keys.keys() >= set(names)

    def _labels(self, given: Any, name: str) -> Labels:
        return factorize(column_beside(self.data, self.design.nrows, given, name), name)._replace(name=name)

    def owners(self, names: list[str], positions: Mapping[tuple[Any, ...], int], by: Any) -> np.ndarray:
        """The position of each row's fit, or −1 for none. `names` are those of the batch's key columns."""
        if by is None and not self._has(names):
            raise DataError(f"the new rows need their keys: pass by=, or include {listing(names)}")
        given = names if by is None else [by] if len(names) == 1 else by
        given = given if isinstance(given, list | tuple) else listed_columns(given)
        if len(given) != len(names):
            raise DataError(f"the batch has {len(names)} key columns, but by= has {len(given)}")
        ways = [self._labels(way, name) for way, name in zip(given, names, strict=True)]
        groups = group_rows(*joint_codes(ways), None)
        keys = zip(*(map(plain, keys) for keys in groups.columns.values()), strict=True)
        found = np.array([positions.get(key, -1 if self.tolerant else -2) for key in keys], np.intp)
        owners = np.append(found, -1)[groups.owners(self.design.nrows)]
        if owners.min(initial=0) == -2:
            row = int(owners.argmin())
            key = listing(objects([way.levels[way.codes[row]] for way in ways]))
            raise DataError(f"row {row} has the key {key}, which the batch has not seen")
        return owners

    def predictor(self, fits: Fits, owners: np.ndarray, cells: Cells | None, absorb: Any) -> np.ndarray:
        """The linear predictor of each row, under the fit in `owners`."""
        if cells is None:
            if absorb is not None:
                raise TypeError("this batch has no absorbed factor, so predict takes no absorb=")
            return predictor(fits, self.design, owners)
        if absorb is None and not self._has([cells.name]):
            raise DataError(
                f"the new rows need their level of {cells.name!r}: add that column, or pass absorb="
            )
        labels = self._labels(cells.name if absorb is None else absorb, cells.name)
        known = {plain(level): code for code, level in enumerate(cells.levels)}
        codes = recode(
            labels, known, cells.levels, np.zeros(len(owners), bool) if self.tolerant else None
        ).codes
        return _with_effects(fits, self.design, owners, cells, cells.find(owners, codes))
