"""What a race is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np


class Data(NamedTuple):
    X: Any
    y: Any
    Q: Any
    truth: Any


class UnavailableError(Exception):
    """A data set or a peer is not on this machine."""


class Result(NamedTuple):
    """What a run returns if it has more to say than its predictions."""

    predictions: Any
    objective: Callable[[], float] | None = None  # lower is better; called outside the clock
    seconds: float | None = None  # from a peer that times itself


@dataclass(frozen=True)
class Race:
    """An entrant is `prepare(data) -> run`. Only `run()` is timed; it returns predictions of Q.

    `prepare` imports its library and converts the data to the form that the library likes best.
    """

    name: str
    data: Callable[[], Data]
    ours: Callable
    peers: dict[str, Callable]
    target: float = 2  # the fastest peer's time over ours
    slow_peers: dict[str, Callable] = field(default_factory=dict)  # run only with --slow-peers
    least_agreement: float = 0  # the share of predictions that must equal each peer's
    most_megabytes: float | None = None  # that we may use beyond the data
    accuracy_room: float = 0.005  # how far ours may be below a peer's


def estimator(path, *args, convert=None, **parameters):
    """The entrant that fits and predicts with a class such as "sklearn.svm.SVC"."""

    def prepare(data):
        kind = resolve_name(path)
        X, Q = (data.X, data.Q) if convert is None else (convert(data.X), convert(data.Q))
        return lambda: kind(*args, **parameters).fit(X, data.y).predict(Q)

    return prepare


def one_by_one(path, *args, convert=lambda rows: rows, **parameters):
    """The entrant that predicts a row at a time, with a model fitted outside the clock."""

    def prepare(data):
        model = resolve_name(path)(*args, **parameters).fit(convert(data.X), data.y)
        Q = convert(data.Q)
        rows = [Q[i : i + 1] for i in range(Q.shape[0])]
        return lambda: np.concatenate([model.predict(row) for row in rows])

    return prepare


def with_objective(path, objective, convert, parameters):
    """As `estimator`, and objective(model, X, y) is compared too."""

    def prepare(data):
        kind, X, Q = resolve_name(path), convert(data.X), convert(data.Q)

        def run():
            model = kind(**parameters).fit(X, data.y)
            return Result(model.predict(Q), lambda: objective(model, X, data.y))

        return run

    return prepare
