"""Algorithms, each shared by several estimators."""
