"""Mixtures of normal densities."""

from fastclf.mixture._gaussian import GaussianMixture

__all__ = ["GaussianMixture"]
