"""Counts, and the log tables made from them: naive Bayes, SPODE, AODE, TAN and given networks."""
