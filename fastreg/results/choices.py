"""Fits of a response with several classes."""

from functools import cached_property
from typing import Any

import numpy as np

from fastreg.core.named import frozen
from fastreg.estimators.equations import Equations
from fastreg.inference import coefficients
from fastreg.inference.choice_prediction import predict_classes
from fastreg.results.glm import LikelihoodFit
from fastreg.tables.table import Table


class ChoiceFit(LikelihoodFit):
    """A multinomial or an ordered model. What it gives for each row has a column for each of `classes`."""

    @property
    def classes(self) -> list[Any]:
        """The values that the response has in the rows used: in their declared order, or else sorted."""
        return list(self.estimate.choices.classes)

    @cached_property
    def fittedvalues(self) -> np.ndarray:
        """The fitted probabilities."""
        return frozen(self.predict())

    @cached_property
    def resid(self) -> np.ndarray:
        """1 in the column of the row's own class and 0 in the others, minus `fittedvalues`."""
        own = self.estimate.training.response[:, None] == Equations.of(self.estimate.solution).solution.values
        return frozen(own - self.fittedvalues)

    def predict(  # type: ignore[override]
        self,
        new: Any = None,
        interval: str | None = None,
        *,
        alpha: float = 0.05,
        linear: bool = False,
        unseen: str = "raise",
        threads: int | None = None,
    ) -> Any:
        """The (n, classes) probabilities for new data. A row is NaN if an input is missing or not finite, or if
        the data does not identify it. The keywords are those of `Fit.predict`, but for these.

        Parameters
        ----------
        interval : {"confidence"}, optional
            Return a table with `row`, `class`, `estimate`, `std_error`, `conf_low` and `conf_high`.
        linear : bool
            Give a multinomial model's log odds against the first class, or an ordered model's one xᵀβ.
        """
        return predict_classes(self.estimate, new, interval, alpha, linear, unseen, threads)

    def odds_ratios(self, alpha: float = 0.05) -> Table:
        """exp(β), with the interval of β and its p-value. It multiplies the odds of a class against the first,
        or in an ordered logit the odds of lying above any cut point."""
        if self.estimate.model.family.link != "logit":
            raise ValueError("under the probit link exp(β) is no ratio of odds; see marginal_effects")
        table, spec = coefficients.ratios(self.estimate, alpha, "Odds ratios"), self.estimate.choices
        slopes = slice(len(spec.design.names) - 1 if spec.ordered else None)
        return table[slopes]
