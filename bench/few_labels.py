"""What unlabelled rows add to 10 labels a class."""

import time
import warnings

import numpy as np

from bench import data
from bench.report import duration


def _models():
    from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
    from sklearn.svm import SVC

    import fastclf

    return {
        "`SVC` on the labelled rows": fastclf.SVC(),
        "`SemiBoost`": fastclf.SemiBoost(),
        "`LaplacianSVC`": fastclf.LaplacianSVC(random_state=0),
        "`TransductiveSVC`": fastclf.TransductiveSVC(random_state=0),
        "scikit-learn's `LabelSpreading`, 7 neighbours": LabelSpreading("knn", n_jobs=-1),
        "scikit-learn's `SelfTrainingClassifier` on its `SVC`": SelfTrainingClassifier(
            SVC(probability=True, random_state=0)
        ),
    }


def _cell(model, X, y, seeds, is_supervised):
    scores, times = [], []
    for seed in range(seeds):
        rng, shown = np.random.default_rng(seed), np.full(len(y), -1)
        for label in np.unique(y):
            shown[rng.choice(np.flatnonzero(y == label), 10, replace=False)] = label
        rows, start = shown >= 0 if is_supervised else slice(None), time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            model.fit(X[rows], shown[rows])
            times.append(time.perf_counter() - start)
            guesses = (
                model.transduction_[shown < 0]
                if hasattr(model, "transduction_") and not hasattr(model, "labeled_iter_")
                else model.predict(X[shown < 0])
            )
        scores.append(100 * np.mean(guesses == y[shown < 0]))
    return f"{np.mean(scores):.1f} ± {np.std(scores):.1f}%, {duration(np.median(times))}"


def table(seeds):
    from sklearn.datasets import load_digits, make_classification

    fashion = data.first(data.fashion, 5000)()
    sets = {
        "digits": load_digits(return_X_y=True),
        "Fashion-MNIST": (fashion.X, fashion.y),
        "noise": make_classification(5000, 50, n_informative=8, random_state=0),
    }
    yield f"| model | {' | '.join(sets)} |\n|---|{'--:|' * len(sets)}"
    for at, (name, model) in enumerate(_models().items()):
        cells = (_cell(model, *pair, seeds, not at) for pair in sets.values())
        yield f"| {name} | {' | '.join(cells)} |"
