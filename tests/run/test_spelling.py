import numpy as np
import pytest

from streamlin.connectors.run.fields import Fields
from streamlin.connectors.run.spelling import Spellings
from tests.run.fakes import ListSource, open_engine, run_through


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Yes", "yes ", " YES", "No"], ["Yes", "Yes", "Yes", "No"]),
        ([" b ", "b", "B"], ["b", "b", "B"]),
        (["caf\u00e9", "cafe\u0301"], ["caf\u00e9", "caf\u00e9"]),
        ([1, "1", "+1", "1.0", 1.0, "01"], [1, 1, 1, 1, 1, "01"]),
        (["1", 1, "0"], ["1", "1", "0"]),
        ([True, "TRUE", "false", False], [True, True, "false", "false"]),
        ([None, "", "  ", "2.5"], [None, None, None, 2.5]),
        ([["x"], {"x": 1}, "x"], [["x"], {"x": 1}, "x"]),
        (["1" * 20, "1" * 19 + "2"], ["1" * 20, "1" * 19 + "2"]),
    ],
)
def test_a_class_keeps_its_first_spelling(labels, expected):
    unified = Spellings(list).unify(labels)
    assert [(label, type(label)) for label in unified] == [(e, type(e)) for e in expected]


def test_the_classes_of_a_resumed_model_come_first():
    spellings = Spellings(lambda: ["Spam", None, "1"])
    assert spellings.unify(["spam", 1]) == ["Spam", "1"]
    assert spellings.unify(np.array([1.0])) == ["1"]
    assert spellings.merged == {"spam": "Spam"}


def test_classes_that_a_model_holds_apart_stay_apart():
    assert Spellings(lambda: ["Yes", "yes"]).unify(["yes", "Yes"]) == ["yes", "Yes"]


def test_a_column_of_numbers_is_left_alone():
    labels = np.array([0.0, 1.0])
    assert Spellings(lambda: [0, 1, "other"]).unify(labels) is labels


def test_a_categorical_target_is_taken_as_written():
    events = [{"a": 1.0, "y": label} for label in ["Ab", "AB", "1.5"]]
    run = run_through(open_engine(), ListSource(events), fields=Fields("y", categorical=("y",)))
    assert sorted(run.engine.model.classes) == ["1.5", "AB", "Ab"]
