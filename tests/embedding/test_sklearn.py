import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_same_fit, dataset

import fastreg as fr
from fastreg.sklearn import LinearRegression, Logit, Probit

MROZ = dataset("mroz")
X, LABELS = MROZ[["educ", "age", "kidslt6"]], MROZ["inlf"].map({0: "home", 1: "work"})
CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": "it fits 31 coefficients to fewer rows, which is refused"
}


@pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")
@parametrize_with_checks(
    [LinearRegression(), Logit(firth=True), Probit(firth=True)], expected_failed_checks=lambda _: CANNOT_APPLY
)
def test_the_estimator_contract(estimator, check):
    check(estimator)


def test_cross_validation_agrees_with_scikit_learn_s_own_models():
    unpenalised = linear_model.LogisticRegression(C=1e15, solver="newton-cholesky", tol=1e-12)
    pairs = [
        (LinearRegression(), linear_model.LinearRegression(), MROZ["hours"], "r2"),
        (Logit(), unpenalised, LABELS, "neg_log_loss"),
    ]
    for ours, theirs, y, scoring in pairs:
        assert_allclose(*(cross_val_score(model, X, y, scoring=scoring) for model in (ours, theirs)))


def test_a_searched_pipeline_keeps_names_and_exposes_the_fit():
    pipeline = make_pipeline(StandardScaler(), Probit(vcov="HC1")).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"probit__firth": [False, True]}, scoring="neg_log_loss").fit(X, LABELS)
    model = pickle.loads(pickle.dumps(search.best_estimator_))[-1]
    assert list(model.feature_names_in_) == model.fit_.names[1:] == list(X)
    assert_same_fit(
        model.fit_, fr.probit((X - X.mean()) / X.std(ddof=0), LABELS == "work", vcov="HC1", firth=model.firth)
    )
    assert set(search.predict(X)) == {"home", "work"}


def test_weights_equal_repeated_rows():
    counts = np.arange(len(X)) % 3
    repeated = X.index.repeat(counts)
    assert_allclose(
        Logit().fit(X, LABELS, counts).coef_, Logit().fit(X.loc[repeated], LABELS[repeated]).coef_
    )


def test_refitting_on_an_array_forgets_the_names_and_the_width():
    model = LinearRegression().fit(X, MROZ["hours"]).fit(X.to_numpy()[:, :2], MROZ["hours"])
    assert model.fit_.names == ["Intercept", "x1", "x2"]
    assert model.fit(X.to_numpy()[:, :1], MROZ["hours"]).n_features_in_ == 1
    with pytest.raises(ValueError, match="expecting 1 features"):
        model.predict(X.to_numpy())
