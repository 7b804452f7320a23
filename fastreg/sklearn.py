"""scikit-learn estimators. After `fit`, the attribute `fit_` is the full fastreg fit; a pickle omits its rows."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fastreg.core.errors import DataError
from fastreg.estimators.model import LOGIT, OLS, PROBIT, Model
from fastreg.estimators.options import Options
from fastreg.fitting import fit_sample
from fastreg.formula.arrays import named_spec
from fastreg.results import fit_of

__all__ = ["LinearRegression", "Logit", "Probit"]


class _Estimator(BaseEstimator):
    fit_intercept: bool
    n_features_in_: int
    threads: int | None

    def __getstate__(self) -> dict[str, Any]:
        """A model that is stored or shipped must not carry the rows that it was trained on."""
        state = dict(super().__getstate__())
        if "fit_" in state:
            state["fit_"] = fit_of(self.fit_.estimate._replace(rows=None))
        return state

    def _matrix(self, X: Any, reset: bool) -> np.ndarray:
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
            # Looking for feature names takes scikit-learn five times as long as a small fit.
            if hasattr(self, "feature_names_in_") or not (reset or X.shape[1] == self.n_features_in_):
                return validate_data(self, X, reset=reset, skip_check_array=True)
            self.n_features_in_ = X.shape[1]
            return X
        # The kernels find a NaN without a pass of their own.
        return validate_data(self, X, reset=reset, ensure_all_finite=False)

    def _response(self, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)

    def _fit(self, options: Options, X: np.ndarray, y: np.ndarray, weights: Any) -> np.ndarray:
        """Sets `fit_`. Returns the coefficients, with 0 for a collinear column and for no intercept."""
        if len(X) == 1 and X.shape[1] + self.fit_intercept > 1:
            raise DataError("the model cannot be fitted to 1 sample")
        weights = np.full(len(X), weights) if np.isscalar(weights) else weights
        options = options._replace(intercept=self.fit_intercept, threads=self.threads, weights=weights)
        method, sample = options.method(), options.sample(X, y)
        if hasattr(self, "feature_names_in_"):
            spec = named_spec(tuple(self.feature_names_in_), self.fit_intercept, sample.spec.response)
            sample = replace(sample, spec=spec)
        self.fit_ = fit_sample(method, sample)
        params = self.fit_.estimate.solution.params
        params = np.where(np.isnan(params), 0, params)
        return params if self.fit_intercept else np.append(0, params)

    def _linear(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        eta = self.fit_.predict(self._matrix(X, reset=False), linear=True, threads=self.threads)
        if not np.isfinite(eta).all():
            raise DataError(f"X holds a NaN or an infinity in row {int(np.isfinite(eta).argmin())}")
        return eta


class LinearRegression(RegressorMixin, _Estimator):
    """Least squares.

    Parameters
    ----------
    fit_intercept : bool
    vcov, threads
        As for `fastreg.ols`.

    Examples
    --------
    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 2, 5])
    >>> model.coef_.round(2), model.fit_.bse.round(2)
    (array([1.1]), array([0.97, 0.52]))
    """

    def __init__(
        self, *, fit_intercept: bool = True, vcov: str = "classical", threads: int | None = None
    ) -> None:
        self.fit_intercept, self.vcov, self.threads = fit_intercept, vcov, threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. `sample_weight` holds precision weights."""
        options = Options(OLS, vcov=self.vcov)
        params = self._fit(options, self._matrix(X, reset=True), self._response(y), sample_weight)
        self.intercept_, self.coef_ = float(params[0]), params[1:]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The fitted mean of each row."""
        return self._linear(X)


class _Classifier(ClassifierMixin, _Estimator):
    _model: ClassVar[Model]

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        firth: bool = False,
        vcov: str | None = None,
        information: str = "observed",
        threads: int | None = None,
    ) -> None:
        self.fit_intercept, self.firth, self.vcov = fit_intercept, firth, vcov
        self.information, self.threads = information, threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to two classes, of which the second in sorted order is the success."""
        X, y = self._matrix(X, reset=True), self._response(y)
        if (
            y.dtype.kind in "fiub"
            and len(y)
            and (success := y == 1).any()
            and 0 < (y == 0).sum() == (~success).sum()
        ):
            classes = np.array([0, 1], y.dtype)
        else:
            check_classification_targets(y)
            classes = np.unique(y)
            if len(classes) != 2:
                found = f"{len(classes)} class{'es' * (len(classes) != 1)}"
                raise DataError(f"Only binary classification is supported. y has {found}")
            success = y == classes[1]
        if sample_weight is not None and (counts := np.asarray(sample_weight)).shape == y.shape:
            counted = success[counts != 0]
            if len(counted) and (counted.all() or not counted.any()):
                raise DataError("only 1 class is left in the rows whose sample_weight is not zero")
        options = Options(self._model, vcov=self.vcov, information=self.information, firth=self.firth)
        params = self._fit(options, X, success, sample_weight)
        self.classes_, self.intercept_, self.coef_ = classes, params[:1], params[None, 1:]
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The linear predictor of each row."""
        return self._linear(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        eta = self._linear(X)
        return self.fit_.estimate.solution.family.means(eta)[1::-1].T.copy()

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class of each row."""
        second = self._linear(X) > 0
        return self.classes_[second.astype(np.intp)]


class Logit(_Classifier):
    """Logistic regression with no penalty, unless `firth`. See `fastreg.logit` for the parameters."""

    _model = LOGIT


class Probit(_Classifier):
    """Probit regression. See `fastreg.probit` for the parameters."""

    _model = PROBIT
