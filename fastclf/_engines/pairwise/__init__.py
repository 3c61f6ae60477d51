"""Distances between two sets of rows, reduced while they are in cache.

A search never holds the distance matrix. A cheap filter (a tile, a tree, an inverted index)
proves most rows too far, and the rest are measured by one direct computation, so the answer is
the same whichever filter ran. docs/architecture.md has the bounds.
"""
