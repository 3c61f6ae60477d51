"""A model's answers against a file's labels."""

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.plotting import axes
from fastclf._core.workers import Workers
from fastclf.batch._labels import codes_of, spellings
from fastclf.batch._model import as_model, finds_clusters
from fastclf.batch._report import for_plot, grid
from fastclf.io._schema import Column
from fastclf.io._source import Reading, listed

_MOST_NEW_LABELS, _MOST_NUMBERED = 1000, 30


class Evaluation(NamedTuple):
    """confusion[i, j] counts the rows of label i that got label j.

    `labels` are the model's classes, then any others that the file has.
    """

    labels: list[str]
    confusion: np.ndarray

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    def as_dict(self) -> dict[str, Any]:
        """For JSON. A precision or recall of no rows is None."""
        counts = self.confusion.diagonal(), self.confusion.sum(axis=0), self.confusion.sum(axis=1)
        classes = {
            label: {
                "precision": right / given if given else None,
                "recall": right / true if true else None,
                "rows": true,
            }
            for label, (right, given, true) in zip(
                self.labels, np.transpose(counts).tolist(), strict=True
            )
        }
        totals = {
            "accuracy": self.accuracy,
            "correct": int(counts[0].sum()),
            "rows": int(counts[1].sum()),
        }
        return totals | {
            "classes": classes,
            "labels": self.labels,
            "confusion": self.confusion.tolist(),
        }

    def __str__(self) -> str:
        facts = self.as_dict()
        scores = [
            [
                label,
                *(
                    "-" if own[key] is None else f"{own[key]:.4f}"
                    for key in ("precision", "recall")
                ),
                own["rows"],
            ]
            for label, own in facts["classes"].items()
        ]
        counts = [[label, *row] for label, row in zip(self.labels, facts["confusion"], strict=True)]
        return "\n\n".join(
            [
                f"accuracy {self.accuracy:.4f} ({facts['correct']:,} of {facts['rows']:,} rows)",
                grid(["class", "precision", "recall", "rows"], scores),
                grid(["true \\ predicted", *self.labels], counts),
            ]
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the confusion matrix, each row shaded by its shares. Returns the axes."""
        ax, count = axes(ax), len(self.labels)
        shares = self.confusion / np.maximum(self.confusion.sum(axis=1, keepdims=True), 1)
        ax.figure.colorbar(
            ax.imshow(shares, "Blues", vmin=0, vmax=1), ax=ax, label="share of the true class"
        )
        if count <= _MOST_NUMBERED:
            size, (names, font) = min(10, 130 / count), for_plot(self.labels)
            slant = {"rotation": 45, "ha": "right"} if max(map(len, names)) > 3 else {}
            ax.set_xticks(range(count), names, fontsize=size + 1, **font, **slant)
            ax.set_yticks(range(count), names, fontsize=size + 1, **font)
            for i, j in np.argwhere(self.confusion):
                colour = "white" if shares[i, j] > 0.5 else "black"
                ax.text(
                    j,
                    i,
                    self.confusion[i, j],
                    ha="center",
                    va="center",
                    fontsize=size,
                    color=colour,
                )
        ax.set(xlabel="predicted", ylabel="true", title=f"accuracy {self.accuracy:.2%}")
        return ax


def evaluate(
    model: Any, data: Any, *, label: Column | None = None, verbose: bool = False, **reading: Any
) -> Evaluation:
    """Classify labelled rows, a few megabytes at a time, and count the answers.

    `model`, `data` and `reading` are as for `predict`. The label is found as in training, unless
    `label` names its column.
    """
    model = as_model(model)
    if finds_clusters(model.estimator):
        raise ValueError("This model finds clusters, which have no right answers. Use predict.")
    labels, count = spellings(model.classes_), len(model.classes_)
    confusion = np.zeros((count, count), np.int64)
    with (
        model.open(data, Reading(**reading)) as source,
        closing(model.answers(source, Workers(None, verbose), label=label, labelled=True)) as parts,
    ):
        for part in parts:
            truth = codes_of(part.labels, labels)
            if len(labels) > count + _MOST_NEW_LABELS:
                confusion[:count] = 0
                break
            confusion = np.pad(confusion, (0, len(labels) - len(confusion)))
            np.add.at(confusion, (truth, part.codes), 1)
    if len(labels) > count and not confusion[:count].any():
        raise source.error(
            f"its labels ({listed(labels[count:], 5)}) are not the model's classes "
            f"({listed(labels[:count], 5)}). Name their column with --label."
        )
    if not confusion.any():
        raise source.error("it has no rows.")
    return Evaluation(labels, confusion)
