"""Why a likelihood has no maximum: a separating direction, found or checked by linear programming.

A row's open side is the way in which its η can run off while its likelihood rises: up for a success, and down
for a failure or for a count of zero under the log link. A direction d separates if z·d lies on the open side of
some rows and is zero on all the others. The programme asks for the shortest such d on a working set of rows, and
adds the rows that its answer gets wrong.
"""

import operator
from functools import partial

import numpy as np

from fastreg.core.errors import ConvergenceError, SeparationError, abridged
from fastreg.core.status import Status
from fastreg.data.training import Source, Training
from fastreg.formula.spec import Spec
from fastreg.kernels.data.designs import Design
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.families.arrays import Likelihood
from fastreg.kernels.solvers import likelihood, ols

UNSETTLED = (Status.SEPARATED, Status.NOT_CONVERGED)

MAX_ROUNDS = 40
ROUND_SECONDS = 5
# Past this width, a direction that the kernel has verified is not worth shortening.
MAX_SHORTENED = 60
MAX_NAMED = 8
# A column takes part in a direction if its entry is above this share of the largest.
LEAST_PART = 1e-7
# The constant is cheap, so that the shortest direction has few regressors.
CONSTANT_COST = 1e-3
# How far the programme's answer may break a constraint, and the entries of it that are only rounding.
FEASIBILITY, ZERO_ENTRY = 1e-9, 1e-13


def explain(spec: Spec, source: Source, linear: Solution, failed: Solution, firth: bool) -> ValueError:
    """The error for a climb that `failed` on rows whose least-squares solution is `linear`."""
    binomial = failed.family.distribution == "binomial"
    columns = separating_columns(source, linear, failed) if binomial and not firth else None
    if columns is None:
        return ConvergenceError(no_maximum(failed.family) + ", or pass firth=True" * (binomial and not firth))
    advice = "so the maximum-likelihood estimate does not exist; pass firth=True for finite estimates"
    if not columns:
        return SeparationError(f"the response {spec.response!r} is the same in every row, {advice}")
    cause = predicted_perfectly(spec, [j - 1 + spec.intercept for j in columns])
    return SeparationError(f"{cause}, {advice}, or drop those columns or rows")


def predicted_perfectly(spec: Spec, columns: list[int]) -> str:
    """Say which of the model's columns separate."""
    names = _culprits(spec, columns)
    listed = abridged(names, MAX_NAMED)
    return f"{spec.response!r} is predicted perfectly, in all rows or in some, by {listed} (separation)"


def no_maximum(family: Likelihood) -> str:
    """What to say of a climb that has failed, though nothing is separated."""
    if family.distribution == "binomial":
        return (
            "the likelihood is too flat for its maximum to be found, as it is when some columns almost "
            "separate the response; look for rare dummies and extreme outliers"
        )
    if family.link == "identity" and family.distribution in ("gamma", "inverse_gaussian"):
        # Their likelihoods fall without limit towards a mean of zero, so no maximum is on the edge.
        return (
            "no maximum was found at which the identity link gives every row a positive mean, as happens when "
            'some responses are tiny beside the rest; use link="log", or change the terms'
        )
    if family.link != "log" and family.distribution != "gaussian":
        return (
            f"no maximum was found at which the {family.link} link gives every row a positive mean; the "
            'likelihood is highest at the edge of that range, so use link="log", or change the terms'
        )
    cause = (
        "groups whose mean response is not positive" if family.distribution == "gaussian" else "rare dummies"
    )
    return f"the likelihood is too flat for its maximum to be found; look for {cause} and extreme outliers"


def drops_separated(family: Likelihood) -> bool:
    """Whether separated rows are left out. They are fitted exactly, by a mean of zero, whatever the rest do."""
    return family.link == "log" and family.open_sides(np.zeros(1))[0] != 0


def separating_direction(source: Source, linear: Solution, failed: Solution) -> Solution | None:
    """A solution whose coefficients separate some rows, for `separated_rows`; or None if there is none.

    It need not separate all the rows that can be. Drop those that it does, fit again, and repeat.
    """
    if failed.status == Status.SEPARATED:
        verified = failed.with_coef(failed.coef)
        if source.reduce(partial(count_separated, verified), operator.add):
            return verified
    found = Programme(source, linear.with_family(failed.family)).direction([])
    return found if found and source.reduce(partial(count_separated, found), operator.add) else None


def separated_rows(direction: Solution, rows: Training) -> np.ndarray:
    """The input positions of the rows that a direction takes to their open side."""
    return rows.rows[likelihood.agreements(rows.design, direction, rows.threads) > 0]


def count_separated(direction: Solution, rows: Training) -> int:
    return len(separated_rows(direction, rows))


def _culprits(spec: Spec, columns: list[int]) -> list[str]:
    """A base level has no column, so it separates through all the others of its factor."""
    names = {j: repr(spec.names[j]) for j in columns}
    for term in spec.terms:
        if term.name in spec.base_levels and len(term.columns) > 1 and names.keys() >= set(term.columns):
            names |= dict.fromkeys(
                term.columns, f"{term.name!r} (see its base level {spec.base_levels[term.name]!r})"
            )
    return list(dict.fromkeys(names.values()))


def is_separated(rows: Training, family: Likelihood) -> bool:
    """Whether some direction separates rows in memory."""
    return Programme(rows, ols.fit(rows.design, rows.threads).with_family(family)).shortest([]) is not None


def separating_columns(source: Source, linear: Solution, failed: Solution) -> list[int] | None:
    """The regressors of a separating direction, numbered as in the kernels; or None if there is none."""
    programme = Programme(source, linear.with_family(failed.family))
    known = None
    if failed.status == Status.SEPARATED:
        known = _support(failed.coef * programme.scale)
        if len(known) == 1 or len(linear.coef) > MAX_SHORTENED:
            return known
    found = programme.shortest([])
    if found is None:
        return known
    # Other columns may separate without these.
    while 0 < len(found) <= MAX_NAMED and (more := programme.shortest(found)):
        found += more
    return found


def _support(scaled: np.ndarray) -> list[int]:
    """The regressors that take part, the largest first."""
    return [j for j in taking_part(scaled) if j]


def taking_part(direction: np.ndarray) -> list[int]:
    """The entries of a separating direction that are more than rounding, the largest first."""
    sizes = np.abs(direction)
    return [int(j) for j in np.argsort(-sizes, kind="stable") if sizes[j] > LEAST_PART * sizes.max()]


class Programme:
    """Directions are on the coefficients of `linear`, each times its `scale`. `rows` is the working set."""

    def __init__(self, source: Source, linear: Solution) -> None:
        self.source, self.linear = source, linear
        squares, signed = source.reduce(partial(_column_sums, linear), operator.add)
        self.usable = np.diag(linear.root) != 0
        self.scale = np.sqrt(np.where(self.usable, squares / squares[0], 1))
        self.aim = signed / self.scale  # aim·d = Σ ±z·d, which is positive if d separates
        self.constant = np.arange(len(squares)) == 0  # which costs next to nothing
        self.rows = np.empty((0, len(squares)))

    def violated(self, trial: Solution) -> np.ndarray:
        """The worst of the rows r for which the direction has r·d < 0."""
        return self.source.reduce(partial(_worst_rows, trial), partial(_keep_worst, trial))

    def shortest(self, banned: list[int]) -> list[int] | None:
        """The regressors of the shortest direction that does without the banned ones."""
        found = self.direction(banned)
        return None if found is None else _support(found.coef * self.scale)

    def direction(self, banned: list[int]) -> Solution | None:
        from scipy.optimize import linprog

        free = self.usable.copy()
        free[banned] = False
        if not self.aim[free].any():
            return None
        cost = np.where(self.constant, CONSTANT_COST, 1)[free]
        aim = self.aim[free] / np.abs(self.aim[free]).max()
        options = {"time_limit": ROUND_SECONDS, "primal_feasibility_tolerance": FEASIBILITY}
        for _ in range(MAX_ROUNDS):
            # d = plus − minus, both at least 0
            left, right = np.vstack([self.rows[:, free], aim]), np.append(np.zeros(len(self.rows)), 1)
            answer = linprog(np.tile(cost, 2), np.hstack([-left, left]), -right, options=options)
            if answer.status != 0:
                return None
            direction = np.zeros(len(free))
            direction[free] = np.subtract(*np.split(answer.x, 2))
            direction /= np.abs(direction).max()
            direction[np.abs(direction) < ZERO_ENTRY] = 0
            trial = self.linear.with_coef(direction / self.scale)
            wrong = self.violated(trial)
            if not len(wrong):
                return trial
            wrong = wrong / self.scale
            known, wrong = len(self.rows), wrong / np.abs(wrong).max(axis=1, keepdims=True)
            self.rows = np.unique(np.vstack([self.rows, wrong]), axis=0)
            if len(self.rows) == known:  # They are wrong by less than the solver can see.
                break
        return None


def _column_sums(linear: Solution, rows: Training) -> np.ndarray:
    """Σ w·z² and Σ ±w·z, for the constant and each working column. Rows with no open side may have any sign."""
    moments = Moments.of(rows.design, False, rows.threads).shifted(np.append(linear.shift[:-1], 0.5))
    binomial = linear.family.distribution == "binomial"
    return np.array([np.diag(moments.hi)[:-1], 2 * moments.hi[-1, :-1] if binomial else -moments.hi[0, :-1]])


def _worst_rows(trial: Solution, rows: Training) -> np.ndarray:
    """The working columns of rows that the direction moves wrongly, signed so that z·d is negative."""
    agreement, sample = likelihood.agreements(rows.design, trial, rows.threads), rows.sample
    wrong = np.flatnonzero(agreement < 0)
    if len(wrong) > (most := batch_size(trial)):
        wrong = wrong[np.argpartition(agreement[wrong], most)[:most]]
    working = Design(sample.blocks, sample.nrows, rows=rows.rows[wrong]).dense() - trial.shift[:-1]
    return working * -np.sign(working @ trial.coef)[:, None]


def _keep_worst(trial: Solution, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    both = np.vstack([first, second])
    return both[np.argsort(both @ trial.coef / (np.abs(both) @ np.abs(trial.coef)))[: batch_size(trial)]]


def batch_size(trial: Solution) -> int:
    """How many rows join the working set in one round."""
    return 50 + 4 * len(trial.coef)
