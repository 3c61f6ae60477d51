"""What a race is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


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


def estimator(path, *args, convert=None, **parameters):
    """The entrant that fits and predicts with a class such as "sklearn.svm.SVC"."""

    def prepare(data):
        module, _, name = path.rpartition(".")
        kind = getattr(__import__(module, fromlist=[name]), name)
        X, Q = (data.X, data.Q) if convert is None else (convert(data.X), convert(data.Q))
        return lambda: kind(*args, **parameters).fit(X, data.y).predict(Q)

    return prepare
