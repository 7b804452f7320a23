"""Logit and probit fits."""

from functools import cached_property

import numpy as np

from fastreg.inference.distributions import chi2_tail, ratio
from fastreg.kernels.estimates.solution import LINKS
from fastreg.kernels.families import links
from fastreg.results.fit import Fit, frozen
from fastreg.tables.table import Table


class BinaryFit(Fit):
    """A model of a 0/1 response, fitted by maximum likelihood.

    With counts, `llf` is that of the expanded 0/1 rows. With ``firth=True`` it leaves out the penalty.
    """

    firth = False

    @property
    def llnull(self) -> float:
        """The log-likelihood of a constant alone; or of p = ½, if the columns span no constant."""
        return self._stats["llnull"]

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null model."""
        return max(2 * (self.llf - self.llnull), 0.0)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`, from χ² with `df_model` degrees of freedom."""
        return float(chi2_tail(self.llr, self.df_model))

    @property
    def prsquared(self) -> float:
        """McFadden's R², 1 − llf/llnull."""
        return float(1 - ratio(self.llf, self.llnull))

    @property
    def n_iter(self) -> int:
        """The steps taken on all the rows."""
        return int(self._stats["iterations"])

    @cached_property
    def linear_predictor(self) -> np.ndarray:
        """xᵀβ for each row."""
        return self._rowwise("linear")

    @cached_property
    def resid_pearson(self) -> np.ndarray:
        """(y − p)·√(count/(p·(1 − p))). Their squares sum to Pearson's χ²."""
        y, (log_p, log_q) = self.checked_training().response, self._log_means()
        with np.errstate(over="ignore", invalid="ignore"):
            odds = np.exp((log_p - log_q) / 2)
            values = np.where(y > 0, ratio(y, odds), 0) - np.where(y < 1, (1 - y) * odds, 0)
        return frozen(values * self._root_counts())

    @cached_property
    def resid_deviance(self) -> np.ndarray:
        """Each row's signed root of twice the log-likelihood that it lacks of a perfect fit."""
        from scipy.special import xlogy

        y, (log_p, log_q) = self.checked_training().response, self._log_means()
        lack = (xlogy(y, y) - y * log_p) + (xlogy(1 - y, 1 - y) - (1 - y) * log_q)
        return frozen(np.copysign(np.sqrt(2 * np.maximum(lack, 0)), self.resid) * self._root_counts())

    def _root_counts(self) -> np.ndarray | float:
        weights = self.training.weights
        return 1.0 if weights is None else np.sqrt(weights)

    def _log_means(self) -> tuple[np.ndarray, np.ndarray]:
        from scipy import special

        log_mean = special.log_expit if self.model == "logit" else special.log_ndtr
        return log_mean(self.linear_predictor), log_mean(-self.linear_predictor)

    def information_weights(self) -> np.ndarray:
        """Each row's weight in the information matrix, XᵀWX."""
        eta, link, rows = self.linear_predictor, self.solution.link, self.checked_training()
        (rise, bend), (fall, other_bend) = links.slopes(link, eta), links.slopes(link, -eta)
        y = rows.response
        each = rise * fall if self.information == "expected" else y * bend + (1 - y) * other_bend
        return each if rows.weights is None else each * rows.weights


class LogitFit(BinaryFit):
    """A logit fit."""

    model = "logit"
    link = LINKS[model]

    def odds_ratios(self, alpha: float = 0.05) -> Table:
        """exp(β), with the interval of β and its p-value."""
        with np.errstate(over="ignore"):
            low, high = np.exp(self.conf_int(alpha)).T
            columns = {"estimate": np.exp(self.params), "conf_low": low, "conf_high": high}
        names = np.array(self.spec.names, object)
        return Table({"term": names, **columns, "p_value": self.pvalues[:]}, "Odds ratios")


class ProbitFit(BinaryFit):
    """A probit fit."""

    model = "probit"
    link = LINKS[model]
