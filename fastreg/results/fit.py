"""What every fitted model has."""

from __future__ import annotations

import math
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastreg.core.errors import CHANGED, DataError
from fastreg.core.named import Named, named
from fastreg.data.sample import prepare
from fastreg.data.training import Training
from fastreg.formula.spec import Spec
from fastreg.inference import hypotheses
from fastreg.inference.covariance import CLASSICAL, Covariance
from fastreg.inference.distributions import critical, estimate_columns, ratio, two_sided
from fastreg.inference.prediction import predict
from fastreg.inference.steady import steady
from fastreg.kernels.estimates.residuals import rowwise
from fastreg.kernels.estimates.solution import LINKS, Solution
from fastreg.output.hooks import MaketablesHooks
from fastreg.tables.table import Table

if TYPE_CHECKING:
    from fastreg.estimators.absorbed import Absorbed
    from fastreg.output.summary import Summary

# Plain X and y, and the threads. Making them a `Training` costs as much as a small fit, so it waits.
Arrays = tuple[np.ndarray, np.ndarray, int | None]


class Fit(MaketablesHooks):
    """A fitted model.

    Results for each row, such as `resid`, are computed on first use from the arrays that were fitted, and
    raise `DataError` if those have changed.
    """

    model: ClassVar[str]  # "ols", "lpm", "logit" or "probit"
    link: ClassVar[int] = LINKS["identity"]
    covariance: Covariance = CLASSICAL
    absorbed: Absorbed | None = None
    information = "observed"
    ndropped: int = 0
    weighted: bool = False

    def __init__(self, spec: Spec, solution: Solution, training: Training | Arrays | None = None) -> None:
        self.spec, self.solution, self._training = spec, solution, training
        if type(training) is Training:
            self.ndropped, self.weighted = training.sample.ndropped, training.sample.weights is not None

    # Coefficients

    @property
    def names(self) -> list[str]:
        """The names of the coefficients."""
        return list(self.spec.names)

    @property
    def params(self) -> Named:
        """The coefficients, by position or by name. NaN for a collinear column."""
        return self.solution.named_params(Named, self.spec.names)

    @property
    def bse(self) -> Named:
        """The standard errors."""
        if self.covariance.meat is None and self.absorbed is None:
            return self.solution.named_bse(Named, self.spec.names)
        return named(self._bse, self.spec.names)

    @cached_property
    def _bse(self) -> np.ndarray:
        return frozen(np.where(np.isnan(self.solution.params), np.nan, self.std_errors(self.root)))

    @property
    def tvalues(self) -> Named:
        """`params / bse`: t for least squares, z for logit and probit."""
        return named(ratio(self.params, self.bse * (np.nan if self.degenerate else 1)), self.spec.names)

    @property
    def pvalues(self) -> Named:
        """The two-sided p-values of `tvalues`."""
        return named(two_sided(self.tvalues, self.df_inference), self.spec.names)

    def conf_int(self, alpha: float = 0.05) -> np.ndarray:
        """The (k, 2) intervals of level 1 − `alpha`."""
        margin = critical(alpha, self.df_inference) * self.bse
        return np.column_stack([self.params - margin, self.params + margin])

    @steady
    def cov_params(self) -> np.ndarray:
        """The (k, k) covariance of the coefficients."""
        root, absent = self.root, np.isnan(self.solution.params)
        matrix = root.T @ self._times_meat(root)
        return np.where(absent | absent[:, None], np.nan, (matrix + matrix.T) / 2)

    @property
    def collinear(self) -> list[str]:
        """The columns that were left out, because the earlier ones explain them."""
        return [self.spec.names[j] for j in np.flatnonzero(np.isnan(self.solution.params))]

    def tidy(self, alpha: float = 0.05) -> Table:
        """A table with each coefficient's estimate, test and interval."""
        columns = estimate_columns(self.params, self.bse, self.df_inference, alpha)
        if self.degenerate:
            columns |= {"statistic": self.tvalues[:], "p_value": self.pvalues[:]}
        return Table({"term": np.array(self.spec.names, object), **columns})

    # The delta method. A gradient g on the working columns is whitened as solution.root @ g.

    @property
    def root(self) -> np.ndarray:
        """The whitened gradient of each coefficient, in columns: (XᵀWX)⁻¹ = rootᵀ·root."""
        root = self.solution.root[:, 1:]
        return np.column_stack([self.solution.origin, root]) if self.spec.intercept else root

    @steady
    def std_errors(self, whitened: np.ndarray) -> np.ndarray:
        """The standard error for each column of whitened gradients, under the fit's covariance."""
        variances = (whitened * self._times_meat(whitened)).sum(axis=0)
        if self.covariance.kind == "cluster":
            noise = self.covariance.noise(self.scale)
            variances[np.abs(variances) < noise * (whitened**2).sum(axis=0)] = np.nan
        return np.sqrt(np.maximum(variances, 0))

    def _times_meat(self, whitened: np.ndarray) -> np.ndarray:
        return self.scale * whitened if self.covariance.meat is None else self.covariance.meat @ whitened

    # The model as a whole

    @cached_property
    def _stats(self) -> dict[str, float]:
        return self.solution.stats

    @property
    def nobs(self) -> float:
        """The observations: rows of positive weight, or for logit and probit the sum of the counts."""
        nobs = self._stats["nobs"]
        return int(nobs) if nobs.is_integer() else nobs

    @property
    def rank(self) -> int:
        """How many coefficients were estimated, absorbed ones included."""
        return int(self._stats["rank"]) + (self.absorbed.nlevels if self.absorbed else 0)

    @property
    def df_resid(self) -> float:
        """`nobs − rank`."""
        return self.nobs - self.rank

    @property
    def df_model(self) -> int:
        """The estimated coefficients, without the constant."""
        return int(self._stats["rank"] - self._stats["centred"])

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of tests and intervals. Infinite stands for the normal distribution."""
        return math.inf

    @property
    def scale(self) -> float:
        """σ̂² = RSS/(n − k) for least squares, and 1 for logit and probit."""
        return 1.0

    @property
    def degenerate(self) -> bool:
        """Whether the response is constant, so that no test means anything."""
        return False

    @property
    def llf(self) -> float:
        """The maximised log-likelihood."""
        return self._stats["llf"]

    @property
    def _nparams(self) -> int:
        return self.rank

    @property
    def aic(self) -> float:
        """Akaike's criterion. For least squares it counts σ² as a parameter, as R does."""
        return 2 * self._nparams - 2 * self.llf

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the same parameters as `aic`."""
        return math.log(self.nobs) * self._nparams - 2 * self.llf

    # Tests

    def t_test(self, hypothesis: Any, q: Any = None) -> hypotheses.Contrast:
        """Test one linear restriction, given as text such as "educ = 2*exper" or as a row R and a value q."""
        return hypotheses.t_test(self, hypothesis, q)

    def f_test(self, hypothesis: Any, q: Any = None) -> hypotheses.TestResult:
        """Test restrictions together: text such as "a = b = 0", the name of a term, or Rβ = q."""
        return hypotheses.joint_test(self, hypothesis, q, as_f=True)

    def wald_test(self, hypothesis: Any, q: Any = None) -> hypotheses.TestResult:
        """`f_test` in its large-sample form, χ²."""
        return hypotheses.joint_test(self, hypothesis, q, as_f=False)

    def anova(self, type: int = 2) -> Table:
        """Test each term: after the earlier ones (type 1), or after all that do not contain it (type 2)."""
        from fastreg.inference.anova import term_table

        return term_table(self, type)

    def marginal_effects(
        self, at: Any = None, by: Any = None, alpha: float = 0.05, *, variables: Any = None
    ) -> Table:
        """The effect of each variable on the mean, averaged over the sample.

        Parameters
        ----------
        at : "mean" or dict, optional
            Hold variables at their means, or at given values: ``{"exper": [5, 10]}``.
        by : column or list of columns, optional
            Average within these groups.
        alpha : float
            The intervals have level 1 − `alpha`.
        variables : list of str, optional
            Only the effects of these.
        """
        from fastreg.inference.effects import marginal_effects

        return marginal_effects(self, at, by, alpha, variables)

    # Rows

    @property
    def has_rows(self) -> bool:
        """Whether the fit holds its data. One that was loaded or streamed does not."""
        return self._training is not None

    @property
    def training(self) -> Training:
        """The rows that were fitted, unchecked."""
        if self._training is None:
            raise DataError(
                "this needs the rows, and a fit that was loaded or streamed has none; "
                "give a saved fit its rows with fastreg.load(path, data=...)"
            )
        if isinstance(self._training, tuple):
            X, y, threads = self._training
            self._training = Training(prepare(X, y, intercept=self.spec.intercept), threads)
        return self._training

    def checked_training(self) -> Training:
        """The rows that were fitted, after a pass to make sure that they have not changed."""
        self._rowwise(None)
        return self.training

    def check_digest(self, digest: float) -> None:
        """Refuse the result of a pass whose tiles were not those of the fit."""
        if digest != self._stats["digest"]:
            raise DataError(CHANGED)

    def _rowwise(self, what: str | None) -> np.ndarray:
        values, digest = rowwise(self.training.design, self.solution, what, True, self.training.threads)
        self.check_digest(digest)
        return frozen(values)

    @property
    def rows(self) -> np.ndarray:
        """The input position of each value in `resid` and `fittedvalues`."""
        return frozen(self.training.rows.view())

    def align(self, values: Any) -> np.ndarray:
        """Line up values such as `resid` with the input rows, with NaN where a row was dropped."""
        aligned = np.full(self.training.sample.nrows, np.nan)
        aligned[self.rows] = values
        return aligned

    @cached_property
    def fittedvalues(self) -> np.ndarray:
        """The fitted means, which are probabilities for logit and probit."""
        fitted = self._rowwise("mean")
        if self.absorbed is None:
            return fitted
        return frozen(fitted + self.absorbed.means[self.training.used(self.training.levels), -1])

    @cached_property
    def resid(self) -> np.ndarray:
        """The response minus `fittedvalues`."""
        return self._rowwise("residual")

    def influence(self) -> Table:
        """Each row's `leverage`, `fitted_se`, `resid_se`, `student_resid` and `cooks_distance`."""
        from fastreg.inference.influence import influence

        return influence(self)

    def predict(
        self,
        new: Any = None,
        interval: str | None = None,
        *,
        alpha: float = 0.05,
        linear: bool = False,
        weights: Any = None,
        absorb: Any = None,
        threads: int | None = None,
    ) -> Any:
        """The mean for each row of new data, NaN where an input is missing.

        Parameters
        ----------
        new : array, frame or dict, optional
            Columns are matched by name. A dict of scalars is one row. By default, the rows of the fit.
        interval : {"confidence", "prediction"}, optional
            Return a table with `estimate`, `std_error`, `conf_low` and `conf_high`: for the mean, or for
            a new observation of a least-squares model.
        alpha : float
            The interval has level 1 − `alpha`.
        linear : bool
            Give the linear predictor of a logit or probit model, not the probability.
        weights : column or float, optional
            The precision weights of the new observations, for a prediction interval.
        absorb : column or label, optional
            The new rows' levels of an absorbed factor, if `new` has no column of its name.
        threads : int, optional
            The cores to use.
        """
        return predict(self, new, interval, alpha, linear, weights, absorb, threads)

    # Output

    def summary(self, alpha: float = 0.05) -> Summary:
        """The coefficients and statistics, ready to print."""
        from fastreg.output.summary import summarize

        return summarize(self, alpha)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                frozen(value)
        vars(self).update(state)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def plot(self, ax: Any = None) -> Any:
        """Draw the residual diagnostics with matplotlib, and return the axes."""
        from fastreg.plot import diagnostics

        return diagnostics(self, ax=ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON, without its rows. `fastreg.load` reads it."""
        from fastreg.saving import save

        save(self, path)


def frozen(values: np.ndarray) -> np.ndarray:
    """The array, made read-only because the fit keeps it."""
    values.flags.writeable = False
    return values
