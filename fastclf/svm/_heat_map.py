"""The picture of a search over kernels, C and gamma."""

from typing import Any

import numpy as np

_MOST_TICKS = 20
_LINE = 48  # characters that fit below the map


def _column(candidate: dict[str, Any]) -> tuple[str, Any]:
    return candidate["kernel"], candidate.get("gamma")


def _column_label(kernel: str, gamma: Any) -> str:
    if gamma is None:
        return kernel
    return f"{kernel}\n{gamma if isinstance(gamma, str) else format(gamma, '.3g')}"


def _ticks(labels: list[str]) -> tuple[range, list[str]]:
    step = -(-len(labels) // _MOST_TICKS)
    return range(0, len(labels), step), labels[::step]


def draw_scores(ax: Any, results: dict[str, Any], best: int, label: str) -> Any:
    """A row for each C, and a column for each kernel and gamma."""
    candidates, means = results["params"], results["mean_test_score"]
    Cs = sorted({candidate["C"] for candidate in candidates})
    columns = list(dict.fromkeys(map(_column, candidates)))
    cells = [(Cs.index(one["C"]), columns.index(_column(one))) for one in candidates]
    grid = np.full((len(Cs), len(columns)), np.nan)
    grid[tuple(np.transpose(cells))] = means
    image = ax.imshow(grid, origin="lower", aspect="auto", cmap="viridis")
    ax.figure.colorbar(image, ax=ax, label=label)
    if len(columns) <= 10 and len(Cs) <= 20:
        size = min(10, 80 / len(columns))
        for (row, column), mean in np.ndenumerate(grid):
            colour = "black" if image.norm(mean) > 0.6 else "white"
            ax.text(column, row, f"{mean:.3f}", color=colour, size=size, ha="center", va="center")
    row, column = cells[best]
    corners = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]) / 2
    ax.plot(column + corners[0], row + corners[1], color="red", linewidth=2.5, clip_on=False)
    labels = [_column_label(*one) for one in columns]
    if len(labels) * max(map(len, "\n".join(labels).split())) <= _LINE:
        ax.set_xticks(*_ticks(labels))
    else:
        ax.set_xticks(*_ticks([label.replace("\n", " ") for label in labels]), rotation=90)
    ax.set_yticks(*_ticks([f"{C:.3g}" for C in Cs]))
    ax.set(
        xlabel="kernel and gamma", ylabel="C", title=f"best, in the red frame: {means[best]:.4g}"
    )
    return ax
