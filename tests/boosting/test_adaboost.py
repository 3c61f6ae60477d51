import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import log_softmax, softmax
from sklearn import ensemble, tree
from sklearn.datasets import make_blobs, make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from boosting import twins
from fastclf.bayes import TAN
from fastclf.ensemble import AdaBoostClassifier
from fastclf.naive_bayes import NaiveBayes
from fastclf.tree import DecisionTreeClassifier

LOSSES = pytest.mark.parametrize("loss", ["exponential", "log"])
TEN_POINTS = np.arange(10.0)[:, None], np.array([1, 1, 1, -1, -1, -1, 1, 1, 1, -1])


def problem(n_classes=3, count=400):
    """Rounded to float32, as scikit-learn's trees would round it."""
    X, y = make_classification(count, 8, n_informative=5, n_classes=n_classes, random_state=0)
    return X.astype(np.float32).astype(np.float64), y


def scores_by_round(model, X):
    votes = [learner.predict(X)[:, None] == model.classes_ for learner in model.estimators_]
    return np.cumsum(votes * model.estimator_weights_[: len(votes), None, None], axis=0)


@pytest.mark.parametrize("criterion", [None, "error"])
def test_the_textbook_example(criterion):
    model = AdaBoostClassifier(criterion=criterion, target_error=0).fit(*TEN_POINTS)
    assert [stump.tree_.threshold[0] for stump in model.estimators_] == [2.5, 8.5, 5.5]
    assert model.estimator_errors_[:3] == pytest.approx([3 / 10, 3 / 14, 2 / 11])
    alphas = model.estimator_weights_[:3] / 2
    assert alphas == pytest.approx([0.423649, 0.649641, 0.752039], abs=1e-6)
    assert model.train_errors_ == pytest.approx([0.3, 0.3, 0])
    assert not model.estimator_weights_[3:].any()


def test_probabilities_are_the_additive_models_posterior():
    X, y = make_blobs(1000, 10, centers=10, cluster_std=0.5, random_state=0)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=3)).fit(X, y)
    posterior = model.predict_proba(X)
    assert model.score(X, y) == 1
    assert np.median(posterior.max(axis=1)) > 0.99
    np.testing.assert_array_equal(posterior.argmax(axis=1), y)
    np.testing.assert_allclose(posterior, softmax(scores_by_round(model, X)[-1], axis=1))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "error"])
def test_each_round_takes_the_brute_force_stump(n_classes, criterion):
    rng = np.random.default_rng(n_classes)
    X, y = twins.awkward_table(rng, 60, 8), rng.integers(n_classes, size=60)
    weights = rng.random(60)
    model = AdaBoostClassifier(n_estimators=12, criterion=criterion, learning_rate=0.7)
    assert len(model.fit(X, y, weights).estimators_) == 12
    for stump, alpha in zip(model.estimators_, model.estimator_weights_, strict=True):
        assert twins.nodes_of(stump) == twins.grow(X, twins.one_hot(y, weights), 1, criterion)
        wrong = stump.predict(X) != y
        odds = weights[~wrong].sum() / weights[wrong].sum()
        assert alpha == pytest.approx(0.7 * np.log(odds * (n_classes - 1)))
        weights = weights * np.exp(alpha * wrong)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "learner",
    [
        None,
        tree.DecisionTreeClassifier(max_depth=2, min_samples_leaf=30),
        tree.DecisionTreeClassifier(max_depth=1, class_weight={0: 1.2}),
        tree.DecisionTreeClassifier(max_depth=2, min_samples_leaf=30, ccp_alpha=0.005),
        GaussianNB(),
        LogisticRegression(C=100),
    ],
    ids=str,
)
def test_the_model_is_scikit_learns(learner, n_classes):
    X, y = problem(n_classes)
    weights = np.random.default_rng(0).random(len(X))
    ours, theirs = (
        kind(learner, n_estimators=10, learning_rate=0.5).fit(X, y, weights)
        for kind in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    is_tree = learner is None or isinstance(learner, tree.DecisionTreeClassifier)
    assert type(ours.estimators_[0]) is (DecisionTreeClassifier if is_tree else type(learner))
    names = ["estimator_errors_", "estimator_weights_"] + ["feature_importances_"] * is_tree
    for name in names:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-7)


@LOSSES
@pytest.mark.parametrize("learner", [None, GaussianNB()], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_stages_are_the_shorter_models(loss, learner, n_classes):
    X, y = problem(n_classes)
    weights = np.arange(len(X)) % 3
    model = AdaBoostClassifier(learner, n_estimators=5, loss=loss, learning_rate=0.5)
    model.fit(X, y, weights)
    names = "predict", "predict_proba", "decision_function"
    stages = {name: list(getattr(model, f"staged_{name}")(X)) for name in names}
    scores = list(model.staged_score(X, y, weights))
    assert len(scores) == 5
    assert scores == pytest.approx(1 - model.train_errors_)
    for count in range(1, 6):
        model.set_params(n_estimators=count).fit(X, y, weights)
        assert model.score(X, y, weights) == pytest.approx(scores[count - 1])
        for name in names:
            np.testing.assert_allclose(stages[name][count - 1], getattr(model, name)(X))
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 5])
def test_each_logistic_step_is_the_best_along_its_learner(n_classes):
    X, y = problem(n_classes)
    weights = np.random.default_rng(0).random(len(X))
    model = AdaBoostClassifier(n_estimators=20, loss="log").fit(X, y, weights)

    def loss(scores):
        return -weights @ log_softmax(scores, axis=1)[np.arange(len(y)), y]

    before = np.zeros((len(X), n_classes))
    for after in scores_by_round(model, X):
        nearby = [loss(before + factor * (after - before)) for factor in (0, 0.999, 1.001)]
        assert loss(after) < min(nearby)
        before = after


def test_wrong_labels_sway_the_logistic_loss_less():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 5))
    truth = X.sum(axis=1) > 0
    y = truth ^ (rng.random(6000) < 0.1)
    exponential, log = (
        AdaBoostClassifier(n_estimators=200, loss=loss).fit(X[:3000], y[:3000])
        for loss in ("exponential", "log")
    )
    assert log.score(X[3000:], truth[3000:]) > exponential.score(X[3000:], truth[3000:])


def test_stopping_at_a_target_error():
    errors = AdaBoostClassifier(target_error=0.12).fit(*problem(2)).train_errors_
    assert errors[-1] <= 0.12 < errors[:-1].min()


@LOSSES
def test_weights_are_copies_of_rows(loss):
    X, y = problem()
    copies = np.random.default_rng(0).integers(3, size=len(X))
    model = AdaBoostClassifier(n_estimators=15, loss=loss)
    expected = model.fit(X.repeat(copies, axis=0), y.repeat(copies)).predict_proba(X)
    for scale in (1, 1e-300, 1e307):
        np.testing.assert_allclose(model.fit(X, y, copies * scale).predict_proba(X), expected)


@LOSSES
def test_a_perfect_first_stump(loss):
    X, y = np.arange(100.0)[:, None], np.arange(100) >= 50
    model = AdaBoostClassifier(loss=loss).fit(X, y)
    assert len(model.estimators_) == 1
    np.testing.assert_allclose(model.predict_proba(X)[np.arange(100), y * 1], 101 / 102)


@LOSSES
def test_nothing_to_learn(loss):
    model, xor = AdaBoostClassifier(loss=loss), [[0, 0], [0, 1], [1, 0], [1, 1]]
    for X in (xor, np.ones((4, 2)), sp.csr_array((4, 2)), np.full((4, 2), np.nan)):
        with pytest.raises(ValueError, match=r"no better or worse than random.*constant"):
            model.fit(X, [0, 1, 1, 0])
    model.fit(np.ones((4, 2)), [0, 1, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[5, 5]]), [[0.25, 0.75]])
    assert model.feature_importances_.tolist() == [0, 0]
    assert model.fit(xor, ["a"] * 4).predict_proba(xor).tolist() == [[1]] * 4


@LOSSES
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("rounds", "rate"), [(3000, 1), (300, 30), (50, 1e308), (5, 5e-324)])
def test_models_stay_finite(loss, n_classes, rounds, rate):
    X, y = problem(n_classes, 40)
    model = AdaBoostClassifier(n_estimators=rounds, learning_rate=rate, loss=loss).fit(X, y)
    results = [model.estimator_weights_, model.estimator_errors_, model.feature_importances_]
    results += [model.decision_function(X), model.predict_log_proba(X)]
    assert all(np.isfinite(result).all() for result in results)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert rate != 1 or model.score(X, y) > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": KNeighborsClassifier()}, "doesn't support sample_weight"),
        ({"estimator": LinearRegression()}, "Is it a classifier"),
        ({"estimator": GaussianNB(), "criterion": "error"}, "criterion is for trees"),
        ({"estimator": tree.DecisionTreeClassifier(max_depth=0)}, "max_depth"),
        ({"estimator": DecisionTreeClassifier}, "classifier instance"),
        ({"n_estimators": 10**12}, "n_estimators"),
    ],
)
def test_unusable_settings(options, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(**options).fit(*problem())


@pytest.mark.parametrize("form", [np.asarray, lambda X: X.astype(">f4"), pd.DataFrame])
def test_prediction_reads_only_the_columns_in_use(form):
    X = np.random.default_rng(0).normal(size=(300, 200)).astype(np.float32)
    model = AdaBoostClassifier(n_estimators=5).fit(X, X[:, 7] + X[:, 150] > 0)
    expected, used = model.predict_proba(X), model.feature_importances_ > 0
    X[:, ~used] = np.inf
    np.testing.assert_array_equal(model.predict_proba(form(X)), expected)
    X[-1, used] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.predict(form(X))


def test_sparse_input_is_never_made_dense():
    y = np.arange(1000) % 2
    X = sp.csr_array((np.ones(1000), (np.arange(1000), 2 * 10**9 * y)), shape=(1000, 2**31 - 1))
    np.testing.assert_array_equal(AdaBoostClassifier().fit(X, y).predict(X), y)


def test_rules():
    X, y = TEN_POINTS
    model = AdaBoostClassifier(n_estimators=2).fit(pd.DataFrame(X, columns=["age"]), y)
    assert model.rules(digits=3).splitlines() == [
        "Round 1",
        "  IF age <= 2.5 THEN 1 += 0.847",
        "  IF age > 2.5 THEN -1 += 0.847",
        "Round 2",
        "  IF age <= 8.5 THEN 1 += 1.3",
        "  IF age > 8.5 THEN -1 += 1.3",
    ]
    with pytest.raises(ValueError, match="Only trees have rules"):
        AdaBoostClassifier(GaussianNB()).fit(*problem()).rules()


def test_plot():
    X, y = problem()
    model = AdaBoostClassifier(n_estimators=7).fit(X[:300], y[:300])
    training, test = model.plot(X[300:], y[300:]).lines
    np.testing.assert_array_equal(training.get_xydata().T, [range(1, 8), model.train_errors_])
    assert test.get_ydata()[-1] == pytest.approx(1 - model.score(X[300:], y[300:]))
    with pytest.raises(ValueError, match="both X and y"):
        model.plot(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("estimators_", []),
        ("estimator_weights_", np.ones(1)),
        ("classes_", np.arange(2)),
        ("n_classes_", 2),
        ("n_features_in_", 1),
    ],
)
def test_an_altered_model_is_refused_at_load(name, value):
    model = AdaBoostClassifier(n_estimators=5).fit(*problem())
    setattr(model, name, value)
    with pytest.raises(ValueError, match=r"learner|classes|column|damaged"):
        pickle.loads(pickle.dumps(model))


def test_table_models_are_boosted_with_the_columns_names_and_types():
    X, y = problem(2)
    frame = pd.DataFrame({"code": pd.Categorical((X[:, 0] > 0) * 1), "size": X[:, 1]})
    lists = [[str(code), size] for code, size in frame.itertuples(index=False)]
    for learner, table in ((NaiveBayes(), frame), (NaiveBayes(), lists), (TAN(root="size"), frame)):
        model = AdaBoostClassifier(learner, n_estimators=1).fit(table, y)
        assert model.estimators_[0].is_categorical_.tolist() == [True, False]
        np.testing.assert_array_equal(model.predict(table), model.estimators_[0].predict(table))
