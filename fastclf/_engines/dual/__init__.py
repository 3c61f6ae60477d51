"""The dual problem of support vector machines, in bounded memory.

`problems` states it and `kernels.smo` solves it on Gram values in memory. `solver` decides which
values those are: all of them, or those of a `pool` of rows that changes from round to round.
`pairs` shares Gram blocks among the one-vs-one problems of many classes.
"""
