import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, load_wine, make_classification
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import digitlab
from digitlab import Classifier
from digitlab.errors import SettingError

(X, Y), (X_TEST, Y_TEST) = digitlab.mnist()


@parametrize_with_checks([Classifier([32], epochs=60, lr=0.01, select="last")])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_mnist_comes_as_bytes_that_are_the_callers_own():
    assert (X.shape, X.dtype, Y_TEST.shape, Y[:3].tolist()) == (
        (60_000, 28, 28),
        np.uint8,
        (10_000,),
        [5, 0, 4],
    )
    digitlab.mnist()[0][0][:] = 0
    assert digitlab.mnist()[0][0].any()


def test_images_in_any_usual_form_give_one_model_and_nothing_is_stored(home):
    def answers(form):
        fitted = Classifier([64], epochs=5).fit(form(X[:3000]), Y[:3000])
        return pickle.loads(pickle.dumps(fitted)).predict_proba(form(X_TEST))

    usual = answers(lambda x: x)
    assert (usual.argmax(axis=1) == Y_TEST).mean() > 0.85
    for form in (lambda x: x / 255, lambda x: pd.DataFrame(x.reshape(len(x), -1))):
        assert (answers(form) == usual).all()
    assert not home.exists()


def test_in_a_pipeline_a_cross_validation_and_a_search():
    pipeline = make_pipeline(StandardScaler(), PCA(30), Classifier([64], epochs=40, lr=0.01))
    assert cross_val_score(pipeline, *load_digits(return_X_y=True), cv=3).mean() > 0.85
    grid = {"lr": [1e-6, 0.01], "widths": [(32,), "none"]}
    search = GridSearchCV(Classifier(epochs=2), grid, cv=2).fit(X[:2000], Y[:2000])
    assert search.best_params_["lr"] == 0.01


def test_features_on_their_own_scales_and_labels_as_words():
    features, labels = load_wine(return_X_y=True)
    words = np.array(["a", "b", "c"])[labels]
    assert (
        cross_val_score(
            Classifier([32], epochs=100, lr=0.01, select="last"), features, words
        ).mean()
        > 0.9
    )


def awkward_features():
    features, labels = make_classification(900, 12, n_informative=6, class_sep=2, random_state=0)
    stray = features.copy()
    stray[7, 3] = 9999
    yield "a stray value", stray, labels
    yield "log-normal", np.exp(features / features.std(axis=0)), labels
    yield "components", PCA(30).fit_transform(X[:900].reshape(900, -1) / 255), Y[:900]
    yield "few", StandardScaler().fit_transform(load_iris().data), load_iris().target


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "features", "labels"),
    list(awkward_features()),
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_features_do_about_as_well_as_in_scikit_learn(name, features, labels):
    train, test, train_labels, test_labels = train_test_split(
        features, labels, test_size=0.4, random_state=0, stratify=labels
    )
    ours, theirs = (
        each.fit(train, train_labels).score(test, test_labels)
        for each in (Classifier(), MLPClassifier(random_state=0))
    )
    assert ours > theirs - 0.035, name


def test_flags_beside_a_large_column_are_not_taken_for_pixels():
    random = np.random.default_rng(0)
    table = np.column_stack([random.integers(2, size=(3000, 5)), random.integers(18, 90, 3000)])
    assert cross_val_score(Classifier(), table, table[:, 0] ^ table[:, 1], cv=3).mean() > 0.99


def test_a_bad_setting_is_refused_at_fit():
    with pytest.raises(SettingError, match="did you mean sigmoid"):
        clone(Classifier(activation="sigmod")).fit(X[:50], Y[:50])
