from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.datasets import load_breast_cancer

from fastclf import AODE, SPODE, TAN, BayesNetClassifier

pytestmark = pytest.mark.filterwarnings("error:Glyph")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def fitted(kind, names):
    codes = np.random.default_rng(0).integers(2, size=(40, len(names)))
    return kind().fit(pd.DataFrame(codes, columns=names), np.arange(40) % 2)


def texts_of(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("kind", [SPODE, AODE, TAN, BayesNetClassifier])
def test_the_plot_has_each_column_and_arrow(kind):
    model = fitted(kind, ["a", "b", "c"])
    texts = texts_of(model.plot())
    assert [text for text in texts if text] == ["a", "b", "c", "class"]
    assert texts.count("") == 3 + sum(map(len, model.parents_.values()))


def test_names_are_drawn_as_they_are_or_numbered():
    # Of matplotlib's own fonts, only STIX has the circled A. None has an unassigned code.
    texts = texts_of(fitted(TAN, ["$^$", "Ⓐ", "\u0378"]).plot())
    assert texts[:3] == ["$^$", "Ⓐ", "x2"]


@pytest.mark.parametrize("own_axes", [False, True])
def test_boxes_do_not_overlap(own_axes):
    model = TAN().fit(*load_breast_cancer(return_X_y=True, as_frame=True))
    ax = model.plot(pyplot.subplots()[1] if own_axes else None)
    ax.figure.canvas.draw()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts if text.get_text()]
    assert len(boxes) == 31
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_too_many_arrows_are_refused():
    with pytest.raises(ValueError, match="22,350 arrows"):
        fitted(AODE, range(150)).plot()
