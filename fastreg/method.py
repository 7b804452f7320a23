"""From a prepared sample to a fit: the kernel, its errors, and the covariance."""

from typing import Any, Generic, TypeVar

import numpy as np

from fastreg.core.status import Status
from fastreg.data.sample import Sample
from fastreg.data.training import Source, Training, check_solution, solve
from fastreg.formula.spec import Spec
from fastreg.inference.covariance import PLAIN, Choice
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.solvers import irls, ols
from fastreg.results.binary import BinaryFit, LogitFit, ProbitFit
from fastreg.results.fit import Fit
from fastreg.results.linear import LinearFit, ProbabilityFit

AnyFit = TypeVar("AnyFit", bound=Fit)

MODELS: dict[str, type[Fit]] = {kind.model: kind for kind in (LinearFit, ProbabilityFit, LogitFit, ProbitFit)}
UNSETTLED = (Status.SEPARATED, Status.NOT_CONVERGED)


class Method(Generic[AnyFit]):
    """A model and its options, apart from the data."""

    __slots__ = ("binary", "choice", "firth", "information", "kind", "threads")

    def __init__(
        self,
        kind: type[AnyFit],
        choice: Choice = PLAIN,
        threads: int | None = None,
        information: str = "observed",
        firth: bool = False,
    ) -> None:
        if information != "observed" and information != "expected":
            raise ValueError(f'information must be "observed" or "expected", not {information!r}')
        if firth is not False and not isinstance(firth, bool | np.bool_):
            raise TypeError(f"firth must be True or False, not {firth!r}")
        self.kind, self.choice, self.threads = kind, choice, threads
        self.information, self.firth, self.binary = information, firth, issubclass(kind, BinaryFit)

    def kernel(self, rows: Training) -> Solution:
        """The solution, whatever its status."""
        if self.binary:
            link = self.kind.link
            return irls.fit(rows.design, link, self.information == "expected", self.firth, rows.threads)
        return ols.fit(rows.design, rows.threads)

    def fit(self, sample: Sample, warn: bool = True) -> AnyFit:
        """Fit rows in memory. `warn` is for collinear columns."""
        absorbed = None
        if "absorb" in sample.labels:
            from fastreg.estimators.absorbed import absorb

            rows, solution, absorbed = absorb(sample, self.threads)
        else:
            rows, solution = solve(Training(sample, self.threads), self.kernel, self.binary)
        if solution.status in UNSETTLED:
            from fastreg.estimators.separation import explain

            raise explain(sample.spec, rows, ols.fit(rows.design, rows.threads), solution, self.firth)
        fit = self.result(sample.spec, solution, rows, warn)
        if absorbed is not None:
            fit.absorbed = absorbed
        return fit if self.choice is PLAIN else self.complete(fit, rows)

    def result(self, spec: Spec, solution: Solution, rows: Training | None, warn: bool = True) -> AnyFit:
        """The fit with its classical covariance."""
        if solution.status and (warn or solution.status != Status.COLLINEAR):
            check_solution(solution, spec)
        fit: Any = self.kind(spec, solution, rows)
        if self.binary:
            fit.information, fit.firth = self.information, bool(self.firth)
        return fit

    def complete(self, fit: AnyFit, source: Source) -> AnyFit:
        """Add what takes further passes."""
        if isinstance(fit, ProbabilityFit):
            fit.n_outside = source.reduce(fit.count_outside, int.__add__)
        if self.choice.kind != "classical":
            from fastreg.inference.sandwich import estimate

            fit.covariance = estimate(fit, self.choice, source)
        return fit


def method_of(fit: Fit, threads: int | None = None) -> Method[Any]:
    """The method that gives a fit's coefficients."""
    return Method(type(fit), PLAIN, threads, fit.information, isinstance(fit, BinaryFit) and fit.firth)
