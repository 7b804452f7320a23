"""A pickled scikit-learn estimator holds no training rows."""

import pickle

import pytest
from numpy.testing import assert_array_equal
from support import simulated

estimators = pytest.importorskip("fastreg.sklearn")


@pytest.mark.parametrize("name", ["LinearRegression", "Logit", "Probit"])
def test_a_pickle_predicts_without_the_rows(name):
    X, y = simulated(20_000, 3, "logit")
    model = getattr(estimators, name)(vcov="HC1").fit(X, y)
    stored = pickle.dumps(model)
    assert len(stored) < 5000
    assert X[0, 0].tobytes() not in stored
    assert_array_equal(pickle.loads(stored).predict(X), model.predict(X))
    assert_array_equal(pickle.loads(stored).fit_.bse, model.fit_.bse)
    assert len(model.fit_.resid) == len(y)
