"""The estimators with a penalty. Each chooses it by cross-validation, unless it is given one."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin, is_classifier
from sklearn.model_selection import check_cv

from fastreg.core.errors import DataError, is_whole
from fastreg.estimators.model import LOGIT
from fastreg.penalized import fit_rows, read_keywords
from fastreg.sklearn.ordinary import Classifier, Estimator, row_weights


class _Penalized(Estimator):
    penalty: Any
    l1_ratio: float
    cv: Any
    standardize: bool
    unpenalized: Any
    seed: int

    def _penalized_fit(
        self, X: Any, y: np.ndarray, weights: Any, family: str, power: Any
    ) -> tuple[Any, np.ndarray]:
        """The fit, and its coefficients. Sets `penalty_`."""
        if X.shape[0] == 1:
            raise DataError("the model cannot be fitted to 1 sample")
        keywords = {
            name: getattr(self, name)
            for name in ("penalty", "l1_ratio", "standardize", "unpenalized", "seed")
        }
        keywords |= {"cv": self._folds(X, y), "family": family, "power": power, "weights": weights}
        keywords |= {"intercept": self.fit_intercept, "threads": self.threads}
        fit = fit_rows(X, y, *read_keywords(keywords), self._spec())
        self.penalty_ = fit.penalty
        return fit, self._with_intercept(fit.params)

    def _folds(self, X: Any, y: np.ndarray) -> Any:
        """A count, or the fold of each row under one of scikit-learn's splitters."""
        if self.cv is None or np.isscalar(self.penalty):
            return None
        if is_whole(self.cv):
            return min(self.cv, X.shape[0])
        folds, held_out = np.zeros(X.shape[0], np.intp), np.zeros(X.shape[0], np.intp)
        whole = True
        for number, (train, test) in enumerate(
            check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y)
        ):
            folds[test] = number
            held_out[test] += 1
            whole &= len(train) + len(test) == len(folds)
        if not (whole and (held_out == 1).all()):
            raise ValueError(
                "cv must hold out each row once, and train on the rest; for other splits use GridSearchCV"
            )
        return folds


class ElasticNet(RegressorMixin, _Penalized):
    """Regression with a mix of the lasso's and the ridge's penalties. `penalty_` is the one that was chosen.

    Parameters
    ----------
    penalty : float or falling sequence, optional
        For the Gaussian family with ``standardize=False``, this is the `alpha` of scikit-learn's `ElasticNet`.
    cv : int, splitter or None
        A count of folds, or a splitter that holds out each row once. One penalty needs none.
    fit_intercept : bool
    l1_ratio, family, power, standardize, unpenalized, seed, threads
        As for `fastreg.elastic_net`.

    Examples
    --------
    >>> ElasticNet(penalty=1, l1_ratio=0.5).fit([[-1], [1]], [0, 4]).coef_
    array([1.])
    """

    def __init__(
        self,
        penalty: Any = None,
        *,
        l1_ratio: float = 0.5,
        family: str = "gaussian",
        power: float | None = None,
        cv: Any = 10,
        standardize: bool = True,
        unpenalized: Any = None,
        fit_intercept: bool = True,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        _keep(**locals())

    family: str
    power: float | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the path, and keep the coefficients at the best penalty."""
        X = self._matrix(X, reset=True)
        weights = row_weights(sample_weight, X)
        self.fit_, params = self._penalized_fit(X, self._response(y), weights, self.family, self.power)
        self.intercept_, self.coef_ = float(params[0]), params[1:]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The fitted mean of each row."""
        eta, model = self._linear(X), self.fit_.estimate.model
        return eta if model.least_squares else model.family.means(eta)[0].copy()


class _FixedRatio(ElasticNet):
    def __init__(
        self,
        penalty: Any = None,
        *,
        family: str = "gaussian",
        power: float | None = None,
        cv: Any = 10,
        standardize: bool = True,
        unpenalized: Any = None,
        fit_intercept: bool = True,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        _keep(**locals())


class Lasso(_FixedRatio):
    """`ElasticNet` with an `l1_ratio` of 1."""

    l1_ratio = 1.0


class Ridge(_FixedRatio):
    """`ElasticNet` with an `l1_ratio` of 0. The `alpha` of scikit-learn's `Ridge` is the penalty times the rows."""

    l1_ratio = 0.0


class PenalizedLogit(Classifier, _Penalized):
    """Logistic regression for two classes, with the penalty of `ElasticNet`. Separable classes are no obstacle.

    `class_weight` is "balanced", or a dict with a factor for the weights of each class.
    """

    _model = LOGIT

    def __init__(
        self,
        penalty: Any = None,
        *,
        l1_ratio: float = 0.5,
        cv: Any = 10,
        class_weight: Any = None,
        standardize: bool = True,
        unpenalized: Any = None,
        fit_intercept: bool = True,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        _keep(**locals())

    def _fit_successes(self, X: Any, success: np.ndarray, weights: Any) -> tuple[Any, np.ndarray]:
        return self._penalized_fit(X, success, weights, "binomial", None)


def _keep(self: Estimator, **parameters: Any) -> None:
    """scikit-learn reads the parameters from a signature, and expects an attribute for each."""
    for name, value in parameters.items():
        setattr(self, name, value)
