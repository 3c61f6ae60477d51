"""Gram values: an SVM's kernel function on pairs of rows, from any form of input.

A `Gram` gives them as blocks, for the solver, or weighed and summed while they are in cache,
for gradients and predictions. It is exact to float64's rounding; its `rough` twin works in
float32 and says how large its errors are.
"""
