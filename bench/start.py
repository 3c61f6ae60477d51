"""The first call in a process, with an empty cache of compiled code and with a full one."""

import subprocess
import sys
import tempfile

from bench.timing import child_environment

CLASSIFIERS = [
    "KNeighborsClassifier",
    "SVC",
    "LinearSVC",
    "AdaBoostClassifier",
    "GaussianNB",
]

# Smooth bytes of CIFAR's size, so that the kernels of the main job are the ones compiled.
_PROGRAM = """
import sys, time, numpy as np, fastclf
rng = np.random.default_rng(0)
X = np.repeat(rng.integers(256, size=(11_000, 48), dtype=np.uint8), 64, axis=1)
y = X[:, 0] // 64
model = getattr(fastclf, sys.argv[1])()
start = time.perf_counter()
model.fit(X[1000:], y[1000:]).predict(X[:1000])
print(time.perf_counter() - start)
"""


def start_times():
    """Seconds for each classifier, without the imports."""
    times = {}
    for name in CLASSIFIERS:
        with tempfile.TemporaryDirectory() as cache:
            environment = {**child_environment(), "NUMBA_CACHE_DIR": cache}
            command = [sys.executable, "-c", _PROGRAM, name]
            times[name] = [float(subprocess.check_output(command, env=environment)) for _ in "12"]
    return times
