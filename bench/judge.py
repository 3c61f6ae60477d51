"""Running a race and checking its answers."""

import pickle
import tempfile
from pathlib import Path

import numpy as np

from bench.timing import OURS, entrants, time_entrant

_OBJECTIVE_ROOM = 1e-4


def run_race(race, slow_peers, with_peers=True):
    """The race's record, as it is saved."""
    data, results = race.data(), {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data")
        path.write_bytes(pickle.dumps(data, protocol=5))
        for entrant in entrants(race, slow_peers) if with_peers else [OURS]:
            results[entrant] = time_entrant(race, entrant, path)
    faults = [f"{name} failed: {r['failed']}" for name, r in results.items() if "failed" in r]
    finished = {name: result for name, result in results.items() if "seconds" in result}
    ours = finished.get(OURS, {}).get("predictions")
    for result in finished.values():
        predictions = result.pop("predictions")
        if predictions is not None and np.asarray(predictions).dtype.kind != "f":
            result["accuracy"] = float(np.mean(predictions == data.truth))
            result["agreement"] = float(np.mean(predictions == ours))
    if OURS in finished:
        faults += _faults(race, finished, max(race.accuracy_room, 1.01 / len(data.truth)))
    return {"target": race.target, "entrants": results, "faults": faults}


def _faults(race, finished, room):
    ours = finished[OURS]
    if race.most_megabytes and (ours["megabytes"] or 0) > race.most_megabytes:
        yield f"took {ours['megabytes']:.0f} MB, above the limit of {race.most_megabytes}"
    for name, peer in finished.items():
        if peer.get("agreement", 1) < race.least_agreement:
            yield f"only {peer['agreement']:.1%} of predictions equal {name}'s"
        if ours.get("accuracy", 1) < peer.get("accuracy", 0) - room:
            yield f"accuracy {ours['accuracy']:.4f} is below {name}'s {peer['accuracy']:.4f}"
        own, other = ours["objective"], peer["objective"]
        if own is not None and other is not None and own > other + _OBJECTIVE_ROOM * abs(other):
            yield f"objective {own:.8g} is above {name}'s {other:.8g}"


def fastest_peer(record):
    """Its name and time, or None."""
    times = {
        name: result["seconds"]
        for name, result in record["entrants"].items()
        if name != OURS and "seconds" in result
    }
    return min(times.items(), key=lambda item: item[1], default=None)
