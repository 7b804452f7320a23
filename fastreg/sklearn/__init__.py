"""scikit-learn estimators. After `fit`, the attribute `fit_` is the full fastreg fit; a pickle omits its rows."""

from fastreg.sklearn.generalized import GLM
from fastreg.sklearn.ordinary import LinearRegression, Logit, Probit
from fastreg.sklearn.penalized import ElasticNet, Lasso, PenalizedLogit, Ridge

__all__ = ["GLM", "ElasticNet", "Lasso", "LinearRegression", "Logit", "PenalizedLogit", "Probit", "Ridge"]
