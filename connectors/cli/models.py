"""Learners by their names on the command line, with parameters from the configuration file."""

import inspect
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from river.base import Regressor
from streamlin.connectors.cli.saved import read_model
from streamlin.connectors.run.fields import hint
from streamlin.connectors.stream import UsageError
from streamlin.learners.base import Model

import streamlin as sl

CLASSIFICATION, REGRESSION = "classification", "regression"
LEARNERS = {
    "auto": {CLASSIFICATION: "AutoClassifier", REGRESSION: "AutoRegressor"},
    "perceptron": {CLASSIFICATION: "Perceptron"},
    "pocket": {CLASSIFICATION: "Pocket"},
    "least-squares": {CLASSIFICATION: "LeastSquaresClassifier", REGRESSION: "LeastSquares"},
    "logistic": {CLASSIFICATION: "LogisticRegression"},
    "linear": {REGRESSION: "LinearRegression"},
    "softmax": {CLASSIFICATION: "SoftmaxRegression"},
}
BINARY = {"Perceptron", "Pocket", "LeastSquaresClassifier", "LogisticRegression"}
WRAPPERS = {"ova": "OneVsAll", "ovo": "OneVsOne"}
OPTIMIZERS = {"sgd": "SGD", "adagrad": "AdaGrad", "ftrl": "FTRL"}


def choose_models(given: SimpleNamespace) -> dict[str, Model]:
    """The model that answers and then its challengers, by name."""
    for name, table in given.config.models.items():
        _kind(name, table)  # a misspelt table would otherwise be passed over in silence
    if given.init:
        name, model = _initial(given)
    else:
        name = given.model or ("logistic" if given.multiclass else "auto")
        tasks = LEARNERS[_kind(name, given.config.models.get(name, {}))]
        model = _build(name, given.task or next(iter(tasks)), given.categorical, given)
    models = {name: model}
    for name in given.challenger:
        if name in models:
            raise UsageError(
                f"--challenger {name}: the run has a model of that name; for another of its kind,"
                f' give the --config file a table such as [models.other] with model = "{name}"'
            )
        models[name] = _build(name, task_of(model), model.categorical, given)
    wrapped = any(type(each).__name__ in WRAPPERS.values() for each in models.values())
    if given.multiclass and not wrapped:
        raise UsageError(
            "--multiclass is for perceptron, pocket, least-squares and logistic classes"
        )
    return models


def task_of(model: Model) -> str:
    return REGRESSION if isinstance(model, Regressor) else CLASSIFICATION


def name_of(model: Model) -> str:
    """What --model calls a learner of this kind."""
    kind = type(getattr(model, "binary", model)).__name__
    return next((name for name, tasks in LEARNERS.items() if kind in tasks.values()), kind)


def _initial(given: SimpleNamespace) -> tuple[str, Model]:
    model, _ = read_model(given.init)
    name = given.model or name_of(model)
    contradictions = {
        "--model": _kind(name, given.config.models.get(name, {})) != name_of(model),
        "--task": given.task not in (None, task_of(model)),
        "--categorical": not {given.target, *model.categorical} >= set(given.categorical),
    }
    for option, contradicts in contradictions.items():
        if contradicts:
            raise UsageError(f"{option} does not fit the model in {given.init}, which is {model}")
    return name, model


def _kind(name: str, table: Mapping[str, Any]) -> str:
    kind = str(table.get("model", name))
    if kind not in LEARNERS:
        raise UsageError(f"there is no model {kind!r} ({hint(kind, LEARNERS)})")
    return kind


def _build(name: str, task: str, categorical: tuple[str, ...], given: SimpleNamespace) -> Model:
    table = {
        key.replace("-", "_"): value for key, value in given.config.models.get(name, {}).items()
    }
    tasks = LEARNERS[_kind(name, table)]
    table.pop("model", None)
    if task not in tasks:
        raise UsageError(f"the model {name} is for --task {next(iter(tasks))}, not for {task}")
    where = f"[models.{name}]"
    if "optimizer" in table:
        table["optimizer"] = _optimizer(where, table["optimizer"])
    learner = getattr(sl, tasks[task])
    table.setdefault("categorical", tuple(field for field in categorical if field != given.target))
    if tasks[task] not in BINARY:
        return _construct(where, learner, table)
    multiclass = str(table.pop("multiclass", given.multiclass or ""))
    if multiclass and multiclass not in WRAPPERS:
        raise UsageError(f'{where}: multiclass is "ova" or "ovo", not {multiclass!r}')
    wrapper = getattr(sl, WRAPPERS[multiclass or "ova"])
    outer = {key: table.pop(key) for key in _parameters(wrapper) - _parameters(learner) & {*table}}
    if not multiclass:
        outer.setdefault("binary_first", True)
    return _construct(where, wrapper, outer | {"binary": _construct(where, learner, table)})


def _optimizer(where: str, value: Any) -> Any:
    table = dict(value) if isinstance(value, dict) else {"name": value}
    name = str(table.pop("name", "")).lower()
    if name not in OPTIMIZERS:
        raise UsageError(f"{where}: the optimizer's name is one of {', '.join(OPTIMIZERS)}")
    return _construct(where, getattr(sl, OPTIMIZERS[name]), table)


def _parameters(kind: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(kind).parameters)


def _construct(where: str, kind: Callable[..., Any], parameters: Mapping[str, Any]) -> Any:
    for key in parameters.keys() - _parameters(kind):
        known = hint(key, sorted(_parameters(kind)))
        raise UsageError(f"{where}: {kind.__name__} has no parameter {key!r} ({known})")
    try:
        return kind(**parameters)
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"{where}: {error}") from None
