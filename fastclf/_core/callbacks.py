"""Telling scikit-learn's callbacks about a fit and its steps."""

from typing import Any


class FitReport:
    """A task for the fit, with a subtask for each step.

    A step's task begins before it is known whether the step is needed, so the last one is empty.
    """

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any, most_steps: int) -> None:
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self._about = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self._fit = estimator._init_callback_context(max_subtasks=max(most_steps, 1) + 1)
        self._fit.call_on_fit_task_begin(**self._about)
        self._step: Any = None

    def reach(self, attributes: dict[str, Any]) -> bool:
        """At the start and after each step. Returns whether a callback wants the fit to end."""
        about = {**self._about, "reconstruction_attributes": attributes}
        is_over = self._step is not None and self._step.call_on_fit_task_end(**about)
        self._step = self._fit.subcontext(task_name="iteration")
        self._step.call_on_fit_task_begin(**about)
        return bool(is_over)

    def finish(self) -> None:
        if self._step is not None:
            self._step.call_on_fit_task_end(estimator=self._about["estimator"])
        self._fit.call_on_fit_task_end(**self._about, reconstruction_attributes={})
