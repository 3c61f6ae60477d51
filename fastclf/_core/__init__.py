"""What every estimator shares: input checks, labels, parameters, threads and progress."""
