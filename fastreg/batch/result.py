"""The result of many fits, as arrays with one row for each."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastreg.batch import predicting
from fastreg.batch.cells import Cells, estimate_cells
from fastreg.batch.cuts import ByResponse, Cut
from fastreg.batch.fits import Fits, predictor_of_all
from fastreg.batch.levels import with_own_levels
from fastreg.batch.saving import Content, dump_batch
from fastreg.batch.solving import single_estimate, uses_t
from fastreg.core.errors import DataError
from fastreg.core.named import Named, NamedIntervals, frozen, named
from fastreg.core.status import Status
from fastreg.data.offsets import new_offset
from fastreg.data.training import are_close
from fastreg.estimators.model import Method
from fastreg.fitting import fit_sample
from fastreg.formula.spec import Spec
from fastreg.frames.keys import keys_of
from fastreg.frames.levels import listing, plain
from fastreg.inference import goodness
from fastreg.inference.distributions import critical, ratio, two_sided
from fastreg.output import files
from fastreg.tables.page import Page
from fastreg.tables.printable import Printable
from fastreg.tables.table import Table

CHANGED = "the data has changed since the batch was fitted; fit it again, or fit a copy"
# A group that is fitted again agrees with the batch to this share of each coefficient, or of its error.
SAME_FIT = 1e-7


class BatchResult(Printable):
    """Many fits. Row i of every array belongs to `keys[i]`, and what a fit's rows do not determine is NaN.

    Attributes
    ----------
    params, bse : (m, k) arrays
        They also take a name: ``result.params["x"]`` is one coefficient in every fit.
    status : array of `Status` values
        Only `OK` and `COLLINEAR` come with estimates.
    rsquared : array
        McFadden's, but for least squares.
    """

    def __init__(
        self,
        method: Method,
        spec: Spec,
        fits: Fits,
        keys: dict[str, Any],
        kind: str,
        cut: Cut | None = None,
        cells: Cells | None = None,
    ) -> None:
        self._method, self.spec, self._fits, self._cut = method, spec, fits, cut
        self._keys, self._kind = keys, kind
        self._saved_cells = cells
        self.params = named(self._shaped(fits.determined(fits.coef)), spec.names)
        self.bse = named(self._shaped(fits.determined(fits.errors)), spec.names)
        self.status, self.rsquared = self._shaped(fits.status), self._shaped(fits.rsquared)

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        """An array with a row for each fit, as users see it."""
        return frozen(values)

    def _flat(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `_shaped`."""
        return np.asarray(values)

    @property
    def model(self) -> str:
        """The model's name, such as "ols" or "logit"."""
        return self._method.model.name

    @property
    def names(self) -> list[str]:
        """The names of the coefficients."""
        return list(self.spec.names)

    @property
    def _key_columns(self) -> dict[str, np.ndarray]:
        """What tells the fits apart."""
        return self._keys

    @property
    def _label_columns(self) -> dict[str, np.ndarray]:
        """What describes them in tables."""
        return self._key_columns

    @cached_property
    def keys(self) -> np.ndarray:
        """The groups' keys in order, as tuples if there are several; else positions, or responses' names."""
        return keys_of(self._key_columns)

    def __len__(self) -> int:
        return len(self.status)

    # Statistics

    @cached_property
    def nobs(self) -> np.ndarray:
        """The observations in each fit."""
        return self._shaped(np.nan_to_num(self._fits.nobs, posinf=0).astype(np.int64))

    @property
    def df_resid(self) -> np.ndarray:
        """The observations less the estimated coefficients. Under a half-life, the effective observations."""
        return self._shaped(self._fits.df_resid)

    @property
    def ssr(self) -> np.ndarray:
        """The residual sums of squares of least squares."""
        if not self._method.model.least_squares:
            raise AttributeError(f"a {self.model} batch has llf, not ssr")
        return self._shaped(self._fits.loss)

    @cached_property
    def llf(self) -> np.ndarray:
        """The log-likelihoods of any other model. Tweedie's cost more than its fits, and need the rows."""
        if self._method.model.least_squares:
            raise AttributeError("a least-squares batch has ssr, not llf")
        values = -self._fits.loss
        if self.model == "tweedie":
            cut = self._unchanged_rows()
            for i in np.flatnonzero(self._fits.estimated).tolist():
                values[i] = goodness.llf(single_estimate(self._method.classical, cut.sample_of(i))[0])
        return frozen(values)

    @property
    def deviance(self) -> np.ndarray:
        """The deviances. Those of least squares are its `ssr`."""
        return self._shaped(self._fits.loss if self._fits.deviance is None else self._fits.deviance)

    @property
    def theta(self) -> np.ndarray:
        """Each negative binomial fit's θ. It is infinite where the counts are not overdispersed."""
        if not self._method.model.has_theta or self._fits.parameter is None:
            raise AttributeError(f"a {self.model} batch has no theta")
        return self._shaped(self._fits.parameter)

    @property
    def _df(self) -> np.ndarray:
        """Of each fit's tests. Infinite stands for the normal distribution."""
        df = self._shaped(self._fits.df_inference)
        return df if uses_t(self._method) else np.broadcast_to(np.inf, df.shape)

    @cached_property
    def tvalues(self) -> Named:
        """`params / bse`. NaN where the response is constant."""
        statistic = ratio(self.params, self.bse)
        statistic[np.isnan(self.rsquared) & self._method.model.least_squares] = np.nan
        return named(frozen(statistic), self.spec.names)

    @cached_property
    def pvalues(self) -> Named:
        """The two-sided p-values of `tvalues`."""
        return named(frozen(two_sided(self.tvalues, self._df[..., None])), self.spec.names)

    def conf_int(self, alpha: float = 0.05) -> Named:
        """The (m, k, 2) intervals of level 1 − `alpha`."""
        margin = self.margins(alpha)
        return named(
            np.stack([self.params - margin, self.params + margin], axis=-1), self.spec.names, NamedIntervals
        )

    def margins(self, alpha: float = 0.05, fits: Any = slice(None)) -> np.ndarray:
        """Half the width of each interval, for all the fits or for some positions."""
        if not uses_t(self._method):
            return critical(alpha, np.inf) * self.bse[fits]
        df = self._df[fits]
        distinct, inverse = np.unique(df, return_inverse=True)
        return critical(alpha, distinct)[inverse.reshape(np.shape(df)), None] * self.bse[fits]

    # Tables

    def tidy(self, alpha: float = 0.05) -> Table:
        """A table with a row for each fit and coefficient, which starts with the keys."""
        k, margin = len(self.spec.names), self.margins(alpha)
        values = {"estimate": self.params, "std_error": self.bse, "statistic": self.tvalues}
        values |= {
            "p_value": self.pvalues,
            "conf_low": self.params - margin,
            "conf_high": self.params + margin,
        }
        columns = {"term": np.tile(np.array(self.spec.names, object), len(self._fits.status))}
        columns |= {name: self._flat(array).ravel() for name, array in values.items()}
        columns |= {"nobs": np.repeat(self._flat(self.nobs), k), "status": np.repeat(self._status_names(), k)}
        return Table({name: np.repeat(keys, k) for name, keys in self._labels(columns).items()} | columns)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each fit.

        Its columns are the keys, `status`, `nobs`, `rsquared`, each coefficient under its name, and then each
        standard error under that name with ``_se``.
        """
        return self._wide(errors=True).to_pandas()

    def to_polars(self) -> Any:
        """The same as a polars DataFrame."""
        return self._wide(errors=True).to_polars()

    def _wide(self, errors: bool) -> Table:
        columns = {"status": self._status_names(), "nobs": self._flat(self.nobs)}
        parts = {"": self._flat(self.params)}
        if errors:
            columns["rsquared"], parts["_se"] = self._fits.rsquared, self._flat(self.bse)
        for suffix, values in parts.items():
            for j, name in enumerate(self.spec.names):
                columns[_unused(name + suffix, columns)] = values[:, j]
        return Table(self._labels(columns) | columns)

    def _status_names(self) -> np.ndarray:
        return np.array([status.name for status in Status], object)[self._fits.status]

    def _labels(self, taken: Any) -> dict[str, np.ndarray]:
        columns = self._label_columns
        return {_unused(f"by_{name}", taken) if name in taken else name: columns[name] for name in columns}

    def _page(self, digits: int, elide: bool) -> Page:
        table, status = self._wide(errors=False), self._fits.status
        counts = ", ".join(f"{n:,} {Status(i).name}" for i, n in enumerate(np.bincount(status)) if n)
        table.title = (
            f"{self._method.model.title}, {len(status):,} fits: {self.spec.formula or self.spec.response}"
        )
        table.notes = (f"{counts}. tidy() has the standard errors ({self._method.vcov}).",)
        return table._page(digits, elide)

    def save(self, path: files.File) -> None:
        """Write the keys and the estimates as JSON, without the rows. `fastreg.load` reads it."""
        content = Content(self._method, self.spec, self._fits, self._keys, self._kind, self._cells)
        files.write("batch", dump_batch(content), path)

    # Rows

    @property
    def _rows(self) -> Any:
        if self._cut is None:
            raise DataError("this needs the rows, and a batch that was loaded has none; use predict")
        return self._cut

    def _unchanged_rows(self) -> Any:
        """The rows, after making sure that they still give these estimates."""
        again, estimated = self._rows.solve(self._method.classical), self._fits.estimated
        if not are_close(
            self._fits.coef[estimated], again.coef[estimated], again.errors[estimated], SAME_FIT
        ):
            raise DataError(CHANGED)
        return self._rows

    @cached_property
    def _cells(self) -> Cells | None:
        if self._cut is None or "absorb" not in self._cut.sample.labels:
            return self._saved_cells
        return estimate_cells(self._method, self._unchanged_rows(), self._fits)

    @cached_property
    def _rowwise(self) -> tuple[np.ndarray, np.ndarray]:
        cut = self._unchanged_rows()
        if isinstance(cut, ByResponse):
            fitted, y = predicting.fitted_responses(self._method, cut, self._fits), cut.responses.matrix
        else:
            fitted, y = (
                predicting.fitted_groups(self._method, cut, self._fits, self._cells),
                cut.sample.response,
            )
        shape = (len(self), -1) if self._kind == "stack" else fitted.shape
        return frozen(fitted).reshape(shape), frozen(y - fitted).reshape(shape)

    @property
    def fittedvalues(self) -> np.ndarray:
        """The mean of each input row under its own fit, and NaN for a row that is in none.

        Many responses give a column for each, and a stack gives a row for each design.
        """
        return self._rowwise[0]

    @property
    def resid(self) -> np.ndarray:
        """The response less `fittedvalues`."""
        return self._rowwise[1]

    @cached_property
    def _positions(self) -> dict[tuple[Any, ...], int]:
        columns = (map(plain, keys) for keys in self._key_columns.values())
        return {key: i for i, key in enumerate(zip(*columns, strict=True))}

    def fit(self, key: Any) -> Any:
        """The full fit for one key, as the single-fit function gives it; or that function's error."""
        several = len(self._key_columns) > 1 and isinstance(key, tuple | list)
        i = self._positions.get(tuple(map(plain, key if several else [key])), -1)
        if i < 0:
            raise KeyError(f"no fit has the key {key!r}; the keys are {listing(self.keys)}")
        return self._single_fit(i)

    def _single_fit(self, i: int) -> Any:
        sample = self._rows.sample_of(i)
        labels = {role: column for role, column in sample.labels.items() if not role.startswith("by")}
        rows = np.arange(sample.nrows) if sample.rows is None else sample.rows
        fit = fit_sample(
            self._method, with_own_levels(replace(sample, labels=labels).copy_of(rows, sample.ndropped))
        )
        ours = dict(zip(self.spec.names, self._fits.params_of(i).tolist(), strict=True))
        params = np.array([ours.get(name, np.nan) for name in fit.names])
        known = ~np.isnan(params)
        if not are_close(params[known], fit.params[known], fit.estimate.solution.bse[known], SAME_FIT):
            raise DataError(CHANGED)
        return fit

    def predict(
        self,
        new: Any,
        by: Any = None,
        *,
        absorb: Any = None,
        offset: Any = None,
        exposure: Any = None,
        linear: bool = False,
        unseen: str = "raise",
    ) -> np.ndarray:
        """The mean for each new row, under the fit of its key.

        The keys are `by`, or the columns of `new` that the batch was grouped by; likewise `absorb`, `offset` and
        `exposure`. A row gets
        NaN if its key or an input is missing, or if its fit failed or does not determine its mean. Many
        responses and no `by` give (rows, m). A key or a level that no fit saw is an error, or NaN with
        ``unseen="nan"``.
        """
        rows = predicting.NewRows.read(self.spec, new, unseen)
        if by is None and self._kind == "responses":
            eta = predictor_of_all(self._fits, rows.design)
        else:
            owners = rows.owners(list(self._key_columns), self._positions, by)
            eta = rows.predictor(self._fits, owners, self._cells, absorb)
        given = {"offset": offset, "exposure": exposure}
        eta = predicting.with_offset(eta, new_offset(self.spec, self._method.offsets, new, len(eta), given))
        return eta if linear else predicting.mean(self._method, eta)


def _unused(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name
