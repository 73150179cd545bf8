"""The learners are at home in river."""

import pytest
from river import checks, datasets, ensemble, evaluate, linear_model, metrics, preprocessing

import streamlin as sl
from tests.learners.zoo import ALL, CLASSIFIERS, REGRESSORS, each, mixed_stream, textbook, train


@each(ALL | {"ova-river": sl.OneVsAll(linear_model.LogisticRegression())})
def test_rivers_checks(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@each(CLASSIFIERS)
def test_classifiers_in_a_pipeline_in_an_ensemble(model):
    bag = ensemble.BaggingClassifier(preprocessing.StandardScaler() | model, n_models=2, seed=0)
    assert evaluate.progressive_val_score(datasets.Phishing(), bag, metrics.Accuracy()).get() > 0.8


@each(REGRESSORS)
def test_regressors_in_a_pipeline_in_an_ensemble(model):
    bag = ensemble.BaggingRegressor(preprocessing.StandardScaler() | model, n_models=2, seed=0)
    assert evaluate.progressive_val_score(datasets.TrumpApproval(), bag, metrics.MAE()).get() < 1.5


@each(ALL)
def test_shares_add_up_to_the_score(model):
    stream = list(mixed_stream(model, 300))
    x = train(model, stream) and stream[-1][0]
    assert "colour" in model.debug_one(x)
    totals = [sum(part.share for part in shares) for shares in model.explain_one(x).values()]
    assert totals == pytest.approx(model._scores_of([x])[0])
    assert model.heaviest(1)[0][0] in ("a", "b")


def test_debug_one():
    model = train(textbook(2.0), [({"size": 3.0, "colour": "red"}, True)])
    assert model.debug_one({"size": -2.0, "colour": "red"}, decimals=1).splitlines() == [
        "prediction: False",
        "score for True: -4.0",
        "  size                  -2      -6.0",
        "  colour=red             1      +1.0",
        "  intercept              1      +1.0",
    ]
