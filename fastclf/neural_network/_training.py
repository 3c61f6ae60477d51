"""The epochs of a multilayer perceptron: rates, stalls and early stopping."""

import math
from typing import Any

import numpy as np

from fastclf._core.selection import hold_out
from fastclf._core.workers import Workers
from fastclf._engines.smooth.network import Layers, Trainer
from fastclf.kernels.losses import SOFTMAX, Loss
from fastclf.kernels.network import ADAM, MOMENTUM, NESTEROV

_LEAST_RATE = 1e-6


class Course:
    """Carries on from a model's fitted attributes, and rebinds them at the end."""

    def __init__(self, model: Any, trainer: Trainer, loss: Loss, random: Any) -> None:
        self._model, self._trainer, self._loss, self._random = model, trainer, loss, random
        self._is_adam = model.solver == "adam"
        count, kept = 1 + self._is_adam, model._moments or []
        if len(kept) != count:
            kept, model._steps, model._rate = [], 0, float(model.learning_rate_init)
        self._moments = [trainer.packed(Layers(*layers)) for layers in kept]
        self._moments += [trainer.new_vector() for _ in range(count - len(kept))]
        method = ADAM if self._is_adam else NESTEROV if model.nesterovs_momentum else MOMENTUM
        decays = (model.beta_1 if self._is_adam else model.momentum), model.beta_2
        numbers = *decays, 1 - decays[0], 1 - decays[1], model.epsilon
        self._steps = trainer.steps(method, numbers, self._moments)
        self._order, self._held_out = np.arange(len(loss.weights)), None
        self._best, model.loss_curve_ = trainer.net.weights, [*model.loss_curve_]
        if model.early_stopping:
            self._order, self._held_out = self._split()
            self._best = self._best.copy()
            model.validation_scores_ = [*(model.validation_scores_ or [])]
            model.best_validation_score_ = model.best_validation_score_ or -math.inf
        elif model.best_loss_ is None:
            model.best_loss_ = math.inf

    def _split(self) -> list[np.ndarray]:
        """Evenly by class. Among three classes or more, only if there are rows enough for that."""
        model, targets = self._model, self._loss.targets
        share, by_class = model.validation_fraction, targets.shape[1] == 1
        if self._loss.kind == SOFTMAX:
            counts = np.bincount(targets[:, 0])
            by_class = counts.min() > 1 and min(share, 1 - share) * len(targets) > len(counts) - 1
        return hold_out(model.classes_[targets[:, 0]] if by_class else targets, share, self._random)

    def _epoch(self) -> float:
        model, room, given = self._model, self._trainer.net.room, self._loss.weights
        if model.shuffle:
            self._random.shuffle(places := np.arange(len(self._order)))
            self._order = self._order[places]
        order, weights = self._order, np.empty(len(given))
        own = given[order]
        totals = np.add.reduceat(own, np.arange(0, len(order), room))
        weights[order] = own / totals.repeat(room)[: len(order)]
        rates = np.full(len(totals), model._rate)
        if self._is_adam:
            times = model._steps + 1.0 + np.arange(len(totals))
            rates = model.learning_rate_init * np.sqrt(1 - model.beta_2**times)
            rates /= 1 - model.beta_1**times
        model._steps += len(totals)
        steps = self._steps._replace(rates=rates, ridges=model.alpha / totals)
        return self._trainer.run(order, self._loss._replace(weights=weights), steps) / len(order)

    def _accuracy(self, members: np.ndarray) -> float:
        scores, targets = self._trainer.scores(members), self._loss.targets[members]
        chosen = scores.argmax(axis=1)[:, None] if self._loss.kind == SOFTMAX else scores > 0
        return float(
            np.average((chosen == targets).all(axis=1), weights=self._loss.weights[members])
        )

    def _has_gained(self) -> bool:
        model = self._model
        if self._held_out is None:
            before, model.best_loss_ = model.best_loss_, min(model.best_loss_, model.loss_)
            return bool(model.loss_ <= before - model.tol)
        score, before = self._accuracy(self._held_out), model.best_validation_score_
        model.validation_scores_.append(score)
        if score > before:
            model.best_validation_score_, self._best[:] = score, self._trainer.net.weights
        return bool(score >= before + model.tol)

    def run(self, epochs: int, workers: Workers) -> bool:
        """Returns whether training stalled before the epochs ran out."""
        model, stalled = self._model, False
        schedule = "constant" if self._is_adam else model.learning_rate
        model.n_iter_ = 0
        with workers.progress(epochs, "fitting", "epoch"):
            while model.n_iter_ < epochs and not stalled:
                model.loss_ = self._epoch()
                refuse_divergence(model.loss_)
                model.n_iter_, model.t_ = model.n_iter_ + 1, model.t_ + len(self._order)
                model.loss_curve_.append(model.loss_)
                model._no_improvement_count = (
                    0 if self._has_gained() else model._no_improvement_count + 1
                )
                if schedule == "invscaling":
                    model._rate = model.learning_rate_init / (model.t_ + 1) ** model.power_t
                stalled = model._no_improvement_count > model.n_iter_no_change
                if stalled and schedule == "adaptive" and model._rate > _LEAST_RATE:
                    model._rate, model._no_improvement_count, stalled = model._rate / 5, 0, False
                workers.advance(loss=model.loss_)
        refuse_divergence(float(np.abs(self._best).max()))
        model.coefs_, model.intercepts_ = self._trainer.unpacked(self._best)
        model._moments = [[*self._trainer.unpacked(moment)] for moment in self._moments]
        return stalled


def refuse_divergence(value: float) -> None:
    if not math.isfinite(value):
        raise ValueError(
            "Training diverged: the solver produced non-finite parameter weights. Lower "
            "learning_rate_init, or scale X, as StandardScaler does."
        )
