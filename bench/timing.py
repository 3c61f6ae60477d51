"""Timing one entrant, in a process of its own: the peers' OpenMP runtimes clash."""

import gc
import os
import pickle
import re
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path

from bench.race import Result, UnavailableError
from bench.races import RACES

OURS = "fastclf"
_LONG_SECONDS = 2  # a peer's run this long is timed once, without a warm-up
_STATUS = Path("/proc/self/status")


def entrants(race, slow_peers=True):
    return {OURS: race.ours, **race.peers, **(race.slow_peers if slow_peers else {})}


def child_environment(entrant=OURS):
    """Without settings that would hold a peer's BLAS below what the CPU can do."""
    environment = dict(os.environ)
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        environment.pop(name, None)
    from numpy._core._multiarray_umath import __cpu_features__

    if entrant == "faiss" and __cpu_features__.get("AVX512_SKX"):
        environment["OPENBLAS_CORETYPE"] = "SkylakeX"  # its own OpenBLAS misjudges newer CPUs
    if entrant == "sklearnex" and (folder := os.environ.get("FASTCLF_INTEL_PATH")):
        environment["PYTHONPATH"] = folder  # the scikit-learn that it was written for
    return environment


def time_entrant(race, entrant, data_path):
    """The entrant's measurements, or {"skipped": reason} or {"failed": reason}."""
    out = data_path.with_name("result")
    command = [sys.executable, "-m", __name__, race.name, entrant, data_path, out]
    root, environment = Path(__file__).parent.parent, child_environment(entrant)
    run = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    if run.returncode:
        return {"failed": run.stderr[-2000:] or f"exit code {run.returncode}"}
    return pickle.loads(out.read_bytes())


def _megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", _STATUS.read_text())[1]) / 1024


def _once(run):
    start = time.perf_counter()
    result = run()
    seconds = time.perf_counter() - start
    result = result if isinstance(result, Result) else Result(result)
    return result._replace(seconds=result.seconds or seconds)


def with_peak(run):
    """One run, and how far it raised the resident memory (Linux only)."""
    if not _STATUS.exists():
        return _once(run), None
    import ctypes

    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # or freed memory would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")
    before = _megabytes("VmRSS")
    return _once(run), _megabytes("VmHWM") - before


def _measure(prepare, data, is_ours):
    try:
        run = prepare(data)
    except (ModuleNotFoundError, UnavailableError) as error:
        if is_ours:
            raise
        return {"skipped": str(error)}
    if is_ours:
        run()  # compiles
    result, megabytes = with_peak(run)
    times = [result.seconds]
    if result.seconds < _LONG_SECONDS:
        times = []
        while len(times) < 3 or (sum(times) < 1 and len(times) < 200):
            times.append(_once(run).seconds)
    return {
        "seconds": statistics.median(times),
        "megabytes": megabytes,
        "objective": result.objective and float(result.objective()),
        "predictions": result.predictions,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, entrant, data_path, out_path = sys.argv[1:]
    data = pickle.loads(Path(data_path).read_bytes())
    measured = _measure(entrants(RACES[name])[entrant], data, entrant == OURS)
    Path(out_path).write_bytes(pickle.dumps(measured))
