"""Linear models: their scores, and the solvers of the linear SVM."""
