"""Minimising smooth losses: of linear models and of neural networks."""
