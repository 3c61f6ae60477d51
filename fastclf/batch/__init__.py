"""Training, comparing, evaluating and classifying from files: what the command line calls."""

from fastclf.batch._comparison import Comparison, compare
from fastclf.batch._description import describe
from fastclf.batch._evaluation import Evaluation, evaluate
from fastclf.batch._model import Model
from fastclf.batch._prediction import predict
from fastclf.batch._training import train

__all__ = [
    "Comparison",
    "Evaluation",
    "Model",
    "compare",
    "describe",
    "evaluate",
    "predict",
    "train",
]
