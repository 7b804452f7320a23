import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_same_fit, dataset

import fastreg as fr
from fastreg.sklearn import GLM, ElasticNet, Lasso, LinearRegression, Logit, PenalizedLogit, Probit, Ridge

MROZ = dataset("mroz")
X, LABELS = MROZ[["educ", "age", "kidslt6"]], MROZ["inlf"].map({0: "home", 1: "work"})
CANNOT_APPLY = {
    f"check_sample_weight_equivalence_on_{kind}_data": "it fits 31 coefficients to fewer rows, which is refused"
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")
@parametrize_with_checks(
    [LinearRegression(), GLM(family="poisson"), Logit(firth=True), Probit(firth=True)],
    expected_failed_checks=lambda _: CANNOT_APPLY,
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


@parametrize_with_checks([Lasso(), Ridge(0.01), ElasticNet(0.01, family="poisson"), PenalizedLogit(0.01)])
def test_the_contract_with_a_penalty(estimator, check):
    check(estimator)


def test_a_penalty_is_searched_after_one_hot_encoding():
    ours = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Lasso(standardize=False))
    theirs = make_pipeline(
        OneHotEncoder(handle_unknown="ignore"), linear_model.Lasso(tol=1e-12, max_iter=10**5)
    )
    scores = [
        GridSearchCV(model, {name: [30.0, 10.0, 3.0]})
        .fit(X, MROZ["huswage"] * 100)
        .cv_results_["mean_test_score"]
        for model, name in [(ours, "lasso__penalty"), (theirs, "lasso__alpha")]
    ]
    assert_allclose(*scores, atol=1e-8)


def test_a_classifier_chooses_its_penalty_after_one_hot_encoding():
    pipeline = make_pipeline(OneHotEncoder(), PenalizedLogit(cv=3)).fit(X, LABELS)
    expected = fr.elastic_net("inlf ~ C(educ) + C(age) + C(kidslt6)", MROZ, family="binomial", cv=3)
    assert_allclose(pipeline[-1].penalty_, expected.penalty)
    assert_allclose(pickle.loads(pickle.dumps(pipeline)).predict_proba(X)[:, 1], expected.predict(MROZ), 1e-7)


def test_a_splitter_gives_the_folds():
    ours = Lasso(cv=KFold(3), standardize=False).fit(X, MROZ["hours"])
    theirs = linear_model.LassoCV(alphas=ours.fit_.penalties, cv=KFold(3), tol=1e-13).fit(X, MROZ["hours"])
    assert_allclose(ours.fit_.cv_error, theirs.mse_path_.mean(axis=1), 1e-9)
    assert ours.fit_.names[1:] == list(X)
    with pytest.raises(ValueError, match="hold out each row once"):
        Lasso(cv=TimeSeriesSplit()).fit(X, MROZ["hours"])


@pytest.mark.parametrize("class_weight", ["balanced", {"home": 3.0}])
def test_class_weights(class_weight):
    settings = {"class_weight": class_weight, "solver": "newton-cholesky", "tol": 1e-12}
    total = 753 if class_weight == "balanced" else 753 + 2 * (LABELS == "home").sum()
    pairs = [
        (Logit(class_weight=class_weight), 1e15),
        (PenalizedLogit(0.1, l1_ratio=0, class_weight=class_weight, standardize=False), 10 / total),
    ]
    for ours, C in pairs:
        theirs = linear_model.LogisticRegression(C=C, **settings).fit(X, LABELS)
        assert_allclose(ours.fit(X, LABELS).predict_proba(X), theirs.predict_proba(X), 1e-7)


def test_several_outputs():
    outputs, weights = MROZ[["hours", "huswage"]], MROZ["huseduc"]
    ours, theirs = (
        model.fit(X, outputs, weights) for model in (LinearRegression(), linear_model.LinearRegression())
    )
    assert_allclose(ours.coef_, theirs.coef_)
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))
    assert_same_fit(ours.fit_[1], fr.ols(X, MROZ["huswage"], weights=weights))


def test_a_pickle_holds_no_rows():
    many = np.tile(X, (30, 1)), np.tile(MROZ["inlf"], 30)
    for model in Lasso(), PenalizedLogit(0.01), LinearRegression():
        assert len(pickle.dumps(model.fit(*many))) < 20_000
