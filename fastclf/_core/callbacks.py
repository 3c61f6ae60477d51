"""Telling scikit-learn's callbacks about a fit and its steps."""

from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing


def hook_metadata(estimator: Any, sample_weight: Any, others: dict[str, Any]) -> tuple[Any, Any]:
    """What of `fit`'s arguments goes to the hooks that begin a task, and to those that end one."""
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    if get_config()["enable_metadata_routing"] and (others or hasattr(estimator, "_skl_callbacks")):
        hooks = process_routing(estimator, "fit", **weights, **others).callback
        return hooks.on_fit_task_begin, hooks.on_fit_task_end
    if others:
        raise ValueError(
            f"Passing {', '.join(others)} to fit, for its callbacks, is only supported if "
            "enable_metadata_routing=True. See sklearn.set_config."
        )
    return weights, weights


class FitReport:
    """A task for the fit, with a subtask for each step.

    A step's task begins before it is known whether the step is needed, so the last one is empty.
    """

    def __init__(
        self, estimator: Any, X: Any, y: Any, metadata: tuple[Any, Any], most_steps: int
    ) -> None:
        self._at_begin, self._at_end = (
            {"estimator": estimator, "X": X, "y": y, "metadata": each} for each in metadata
        )
        self._fit = estimator._init_callback_context(max_subtasks=max(most_steps, 1) + 1)
        self._fit.call_on_fit_task_begin(**self._at_begin)
        self._step: Any = None

    def reach(self, attributes: dict[str, Any]) -> bool:
        """At the start and after each step. Returns whether a callback wants the fit to end."""
        is_over = self._step is not None and self._step.call_on_fit_task_end(
            **self._at_end, reconstruction_attributes=attributes
        )
        self._step = self._fit.subcontext(task_name="iteration")
        self._step.call_on_fit_task_begin(**self._at_begin, reconstruction_attributes=attributes)
        return bool(is_over)

    def finish(self) -> None:
        if self._step is not None:
            self._step.call_on_fit_task_end(estimator=self._at_end["estimator"])
        self._fit.call_on_fit_task_end(**self._at_end, reconstruction_attributes={})
