"""OVA and OVO against separate binary learners, routed and counted by hand."""

from collections import Counter

import numpy as np
import pytest
from river import linear_model, naive_bayes, preprocessing, tree

import streamlin as sl
from tests.learners.zoo import BINARY, accuracy, each, saved, textbook, train

UNSCALED = {name: model for name, model in BINARY.items() if not getattr(model, "scale", False)} | {
    "ftrl": sl.LogisticRegression(sl.FTRL(), scale=False),
    "penalised": textbook(l1=0.01, l2=0.01),
}


def blobs(classes=5, count=400, seed=0):
    random = np.random.default_rng(seed)
    centres, labels = 2 * random.normal(size=(classes, 4)), random.integers(classes, size=count)
    points = centres[labels] + random.normal(size=(count, 4))
    return [(dict(enumerate(p.tolist())), f"c{k}") for p, k in zip(points, labels, strict=True)]


def score(model, x):
    return model.intercept + sum(model.weights.get(name, 0) * value for name, value in x.items())


@each(UNSCALED)
def test_ova_is_one_learner_per_class(model):
    wrapper, separate = sl.OneVsAll(model), {}
    for x, y in blobs():
        if separate:
            scores = {label: score(learner, x) for label, learner in separate.items()}
            assert scores[wrapper.predict_one(x)] == pytest.approx(max(scores.values()))
        wrapper.learn_one(x, y)
        separate.setdefault(y, model.clone())
        for label, learner in separate.items():
            learner.learn_one(x, label == y)
    for label, learner in separate.items():
        assert wrapper.weights[label] == pytest.approx(learner.weights, abs=1e-9)


@each(UNSCALED)
def test_ovo_trains_only_the_labels_pairs_and_breaks_ties_by_margin(model):
    wrapper, classes, pairs = sl.OneVsOne(model), [], {}
    for x, y in blobs():
        wrapper.learn_one(x, y)
        if y not in classes:
            pairs |= {(y, earlier): model.clone() for earlier in classes}
            classes.append(y)
        for pair, learner in pairs.items():
            if y in pair:
                learner.learn_one(x, y == pair[0])
    ties = 0
    for point in np.random.default_rng(1).normal(size=(400, 4)):
        x, votes, margins = dict(enumerate(point)), Counter(), Counter()
        for (first, second), learner in pairs.items():
            margin = score(learner, x)
            votes[first if margin > 0 else second] += 1
            margins.update({first: margin, second: -margin})
        ties += list(votes.values()).count(max(votes.values())) > 1
        assert wrapper.predict_one(x) == max(classes, key=lambda c: (votes[c], margins[c]))
    assert ties


@each(BINARY)
def test_binary_first_is_the_binary_learner_until_a_third_class(model):
    wrapper = sl.OneVsAll(model, binary_first=True)
    two = blobs(classes=2)
    assert train(wrapper, two).weights == train(model, two).weights
    wrapper.learn_one({0: 50.0}, "third", w=1e-12)
    assert wrapper.weights[model.classes[1]] == pytest.approx(model.weights, abs=1e-3)
    negated = {name: -weight for name, weight in model.weights.items()}
    assert wrapper.weights[model.classes[0]] == pytest.approx(negated, abs=1e-3)


@pytest.mark.parametrize("wrap", [sl.OneVsAll, sl.OneVsOne])
def test_a_river_learner_inside_gives_what_ours_gives(wrap):
    ours, theirs = wrap(textbook(0.01)), wrap(linear_model.LogisticRegression())
    for x, y in blobs():
        x["gap"] = float("nan")
        assert theirs.predict_proba_one(x) == pytest.approx(ours.predict_proba_one(x))
        assert theirs.predict_one(x) == ours.predict_one(x)
        ours.learn_one(x, y)
        theirs.learn_one(x, y)
    with pytest.raises(TypeError, match="only pickle"):
        saved(theirs)


@pytest.mark.parametrize("wrap", [sl.OneVsAll, sl.OneVsOne])
@pytest.mark.parametrize(
    "binary",
    [
        naive_bayes.GaussianNB(),
        tree.HoeffdingTreeClassifier(),
        preprocessing.StandardScaler() | linear_model.PAClassifier(),
    ],
    ids=str,
)
def test_any_river_classifier_can_be_wrapped(wrap, binary):
    model = wrap(binary)
    assert accuracy(model, blobs(3, seed=2)) > 0.8
    assert set(model.predict_many(np.zeros((2, 4)))) <= set(model.classes)


def test_balancing_finds_the_rare_class():
    random = np.random.default_rng(0)
    labels = random.choice(3, size=6000, p=[0.49, 0.49, 0.02])
    X = np.array([[-1, 0], [1, 0], [0, 1.5]])[labels] + random.normal(size=(6000, 2))
    recalls = []
    for balanced in (False, True):
        model = sl.OneVsAll(sl.LogisticRegression(), balanced=balanced)
        model.learn_many(X, labels)
        recalls.append(np.mean(model.predict_many(X[labels == 2]) == 2))
    assert recalls[1] > recalls[0] + 0.3


@pytest.mark.parametrize(
    "kind", [sl.OneVsAll, sl.OneVsOne, sl.SoftmaxRegression, sl.AutoClassifier]
)
def test_the_cap_on_classes(kind):
    model = train(kind(max_classes=4), [({"a": 1.0}, label) for label in range(4)])
    before = saved(model)
    with pytest.raises(sl.InputError, match="max_classes"):
        model.learn_one({"b": 1.0}, 4)
    assert saved(model) == before
