"""The result of many fits, as arrays with one row for each."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastreg.batch.levels import Presence, knows, with_own_levels
from fastreg.core.errors import DataError
from fastreg.core.named import Named, frozen, named
from fastreg.core.status import Status
from fastreg.data.sample import Sample
from fastreg.data.training import agree
from fastreg.estimators.model import Method
from fastreg.fitting import fit_sample
from fastreg.formula.unseen import tolerates_unseen, without_unseen
from fastreg.frames.factors import factorize, objects
from fastreg.frames.frame import Frame, as_frame, column_beside, is_frame, listed_columns
from fastreg.frames.keys import Groups, group_rows, joint_codes, keys_of
from fastreg.frames.levels import listing, plain
from fastreg.inference.distributions import critical, ratio, two_sided
from fastreg.kernels.data.designs import Design
from fastreg.kernels.drivers.results import Results
from fastreg.tables.page import Page
from fastreg.tables.printable import Printable
from fastreg.tables.table import Table

# Predictions build this many values of the design at a time.
PREDICTED_VALUES = 1 << 17


class GroupRows(NamedTuple):
    """The data of a batch by group."""

    sample: Sample
    groups: Groups
    sizes: np.ndarray | None  # each group's input rows, if some were dropped

    @property
    def key_columns(self) -> dict[str, np.ndarray]:
        return self.groups.columns

    def sample_of(self, i: int) -> Sample:
        rows = self.groups.rows_of(i)
        return replace(
            self.sample, rows=rows, ndropped=0 if self.sizes is None else int(self.sizes[i]) - len(rows)
        )


class ResponseRows(NamedTuple):
    """The data of a batch with many responses."""

    sample: Sample
    responses: np.ndarray
    names: np.ndarray

    @property
    def key_columns(self) -> dict[str, np.ndarray]:
        return {"response": self.names}

    def sample_of(self, i: int) -> Sample:
        spec: Any = self.sample.spec
        name = self.names[i] if isinstance(self.names[i], str) else "y"
        return replace(
            self.sample, spec=replace(spec, response=name), response=self.responses[:, i], missing="raise"
        )


class WindowRows(NamedTuple):
    """The data of rolling windows. Each group is a series."""

    sample: Sample
    groups: Groups
    window: int

    @property
    def key_columns(self) -> dict[str, np.ndarray]:
        return {"row": np.arange(self.sample.nrows)}

    def sample_of(self, i: int) -> Sample:
        end = i if self.groups.rows is None else int(np.flatnonzero(self.groups.rows == i)[0])
        origin = self.groups.offsets[np.searchsorted(self.groups.offsets, end, "right") - 1]
        rows = np.arange(max(origin, end + 1 - self.window), end + 1)
        return replace(self.sample, rows=rows if self.groups.rows is None else self.groups.rows[rows])


class BatchResult(Printable):
    """Many fits. Row i of every array belongs to `keys[i]`, and what could not be estimated is NaN.

    Attributes
    ----------
    params, bse : (m, k) arrays
        They also take a name: ``result.params["x"]`` is one coefficient in every fit.
    status : array of `Status` values
        Only `OK` and `COLLINEAR` come with estimates.
    rsquared : array
        McFadden's for logit and probit.
    """

    def __init__(
        self,
        method: Method,
        rows: GroupRows | ResponseRows | WindowRows,
        results: Results,
        presence: Presence | None = None,
    ) -> None:
        if results.status.max(initial=0) == Status.NO_MEMORY:
            raise MemoryError("fastreg could not allocate its workspace")
        self._method, self._rows, self.spec = method, rows, rows.sample.spec
        self._presence = presence or {}
        self.params, self.bse = (named(frozen(a), self.spec.names) for a in (results.params, results.bse))
        self.status, self.rsquared = frozen(results.status), frozen(results.rsquared)
        self._nobs, self._rank, self._loss = results.nobs, results.rank, frozen(results.loss)

    @property
    def model(self) -> str:
        """ "ols", "logit" or "probit"."""
        return self._method.model.name

    @property
    def names(self) -> list[str]:
        """The names of the coefficients."""
        return list(self.spec.names)

    @cached_property
    def keys(self) -> np.ndarray:
        """The groups' keys in order, as tuples if there are several; else positions, or responses' names."""
        return keys_of(self._rows.key_columns)

    def __len__(self) -> int:
        return len(self.status)

    @cached_property
    def nobs(self) -> np.ndarray:
        """The observations in each fit: integers, unless counts are fractional."""
        nobs = np.nan_to_num(self._nobs)
        whole = nobs.astype(np.int64)
        return frozen(whole if (whole == nobs).all() else nobs)

    @property
    def df_resid(self) -> np.ndarray:
        """The observations less the estimated coefficients."""
        return self._nobs - self._rank

    @property
    def ssr(self) -> np.ndarray:
        """The residual sums of squares of least squares."""
        if self._method.model.binomial:
            raise AttributeError(f"a {self.model} batch has llf, not ssr")
        return self._loss

    @property
    def llf(self) -> np.ndarray:
        """The log-likelihoods of logit or probit."""
        if not self._method.model.binomial:
            raise AttributeError("a least-squares batch has ssr, not llf")
        return -self._loss

    @property
    def _df(self) -> Any:
        return np.inf if self._method.model.binomial else self.df_resid[:, None]

    @cached_property
    def tvalues(self) -> Named:
        """`params / bse`. NaN where the response is constant."""
        statistic = ratio(self.params, self.bse)
        statistic[np.isnan(self.rsquared) & (not self._method.model.binomial)] = np.nan
        return named(frozen(statistic), self.spec.names)

    @cached_property
    def pvalues(self) -> Named:
        """The two-sided p-values of `tvalues`."""
        return named(frozen(two_sided(self.tvalues, self._df)), self.spec.names)

    def conf_int(self, alpha: float = 0.05) -> np.ndarray:
        """The (m, k, 2) intervals of level 1 − `alpha`."""
        return np.stack(self._limits(alpha), axis=-1)

    def _limits(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        margin = self.margins(alpha)
        return self.params - margin, self.params + margin

    def margins(self, alpha: float = 0.05, fits: Any = slice(None)) -> np.ndarray:
        """Half the width of each interval, for all the fits or for some positions."""
        if self._method.model.binomial:
            return critical(alpha, np.inf) * self.bse[fits]
        distinct, inverse = np.unique(self._nobs[fits] - self._rank[fits], return_inverse=True)
        return critical(alpha, distinct)[inverse, None] * self.bse[fits]

    def tidy(self, alpha: float = 0.05) -> Table:
        """A table with a row for each fit and coefficient."""
        k, (low, high) = len(self.spec.names), self._limits(alpha)
        values: dict[str, np.ndarray] = {
            "estimate": self.params,
            "std_error": self.bse,
            "statistic": self.tvalues,
        }
        values |= {"p_value": self.pvalues, "conf_low": low, "conf_high": high}
        columns = {"term": np.tile(np.array(self.spec.names, object), len(self))}
        columns |= {name: np.asarray(array).ravel() for name, array in values.items()}
        columns |= {"nobs": np.repeat(self.nobs, k), "status": np.repeat(self._status_names(), k)}
        return Table(
            {name: np.repeat(keys, k) for name, keys in self._key_columns(columns).items()} | columns
        )

    def _status_names(self) -> np.ndarray:
        return np.array([status.name for status in Status], object)[self.status]

    def _key_columns(self, taken: Any) -> dict[str, np.ndarray]:
        return {
            f"by_{name}" if name in taken else name: keys for name, keys in self._rows.key_columns.items()
        }

    def _page(self, digits: int, elide: bool) -> Page:

        columns = {"status": self._status_names(), "nobs": self.nobs}
        for j, name in enumerate(self.spec.names):
            columns[f"{name} " if name in columns else name] = self.params[:, j]
        counts = ", ".join(f"{n:,} {Status(i).name}" for i, n in enumerate(np.bincount(self.status)) if n)
        title = f"{self._method.model.title}, {len(self):,} fits: {self.spec.formula or self.spec.response}"
        notes = [f"{counts}. tidy() has the standard errors ({self._method.vcov})."]
        return Table(self._key_columns(columns) | columns, title, notes)._page(digits, elide)

    @cached_property
    def _positions(self) -> dict[tuple[Any, ...], int]:
        columns = (map(plain, keys) for keys in self._rows.key_columns.values())
        return {key: i for i, key in enumerate(zip(*columns, strict=True))}

    def fit(self, key: Any) -> Any:
        """The full fit for one key, as the single-fit function gives it; or that function's error."""
        if isinstance(self._rows, WindowRows):
            i = range(len(self))[key]
        else:
            several = len(self._rows.key_columns) > 1 and isinstance(key, tuple | list)
            i = self._positions.get(tuple(map(plain, key if several else [key])), -1)
            if i < 0:
                raise KeyError(f"no fit has the key {key!r}; the keys are {listing(self.keys)}")
        sample = replace(self._rows.sample_of(i), labels={})
        sample = sample if sample.rows is None else sample.copy_of(sample.rows, sample.ndropped)
        fit = fit_sample(self._method, with_own_levels(sample, self._presence, i))
        if self.status[i] == Status.TOO_FEW_ROWS and isinstance(self._rows, WindowRows):
            raise DataError(f"the window that ends at row {i} has fewer rows than min_rows")
        params = dict(zip(self.spec.names, self.params[i].tolist(), strict=True))
        if not agree(fit.estimate.solution, np.array([params.get(name, np.nan) for name in fit.names])):
            raise DataError("the data has changed since the batch was fitted; fit it again, or fit a copy")
        return fit

    def predict(self, new: Any, by: Any = None, *, linear: bool = False, unseen: str = "raise") -> np.ndarray:
        """The mean for each new row, under the fit of its key.

        The keys are `by`, or the columns of `new` that the batch was grouped by. A row gets NaN if its key
        or an input is missing, or if its fit failed or never saw one of its levels. Many responses and no
        `by` give (rows, m). A key or a level that no fit saw is an error, or NaN with ``unseen="nan"``.
        """
        tolerant = tolerates_unseen(unseen)
        known = without_unseen(self.spec, new) if tolerant else new
        blocks, nrows = self.spec.encode(known)
        design = Design(blocks, nrows, intercept=self.spec.intercept)
        every = by is None and isinstance(self._rows, ResponseRows)
        positions = np.arange(len(self)) if every else self._locate(new, by, nrows, tolerant)
        eta, step = np.empty((nrows, len(self)) if every else nrows), PREDICTED_VALUES // len(self.names) + 1
        for start in range(0, nrows, step):
            matrix = design.part(start, min(step, nrows - start)).dense()
            own = positions if every else positions[start : start + step]
            failed = (own < 0) | (self.status[own] > Status.COLLINEAR)
            coef = np.where(failed[:, None], np.nan, np.nan_to_num(self.params[own]))
            eta[start : start + step] = matrix @ coef.T if every else np.einsum("ij,ij->i", matrix, coef)
        if self._presence:
            eta[~knows(self.spec, self._presence, positions, known)] = np.nan
        if linear or not self._method.model.binomial:
            return eta
        return self._method.model.family.means(eta.ravel())[0].reshape(eta.shape)

    def _locate(self, new: Any, by: Any, nrows: int, tolerant: bool) -> np.ndarray:
        """The position of each new row's fit, or −1 where its key is missing or, if `tolerant`, unseen."""
        names, new = list(self._rows.key_columns), as_frame(new)
        if by is None and not (is_frame(new) and Frame(new).keys.keys() >= set(names)):
            raise DataError(f"the new rows need their keys: pass by=, or include {listing(names)}")
        given = names if by is None else [by] if len(names) == 1 else by
        given = given if isinstance(given, list | tuple) else listed_columns(given)
        if len(given) != len(names):
            raise DataError(f"the batch has {len(names)} key columns, but by= has {len(given)}")
        ways = [
            factorize(column_beside(new, nrows, way, name), name)
            for way, name in zip(given, names, strict=True)
        ]
        groups, positions = group_rows(*joint_codes(ways), None), np.full(nrows, -1)
        keys = zip(*(map(plain, keys) for keys in groups.columns.values()), strict=True)
        found = np.array([self._positions.get(key, -1 if tolerant else -2) for key in keys], np.intp)
        positions[slice(None) if groups.rows is None else groups.rows] = np.repeat(
            found, np.diff(groups.offsets)
        )
        if positions.min(initial=0) == -2:
            row = int(positions.argmin())
            key = listing(objects([way.levels[way.codes[row]] for way in ways]))
            raise DataError(f"row {row} has the key {key}, which the batch has not seen")
        return positions
