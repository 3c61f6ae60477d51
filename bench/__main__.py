"""The benchmark's commands."""

import json
import os
import re
import sys
from importlib.metadata import version
from pathlib import Path

import click

from bench import few_labels, report
from bench import files as file_races
from bench import growth as growths
from bench import sweep as sweeps
from bench.judge import run_race
from bench.race import UnavailableError
from bench.races import RACES
from bench.start import start_times
from bench.timing import OURS

FILE = click.Path(dir_okay=False, path_type=Path)
SAVED = click.Path(exists=True, dir_okay=False, path_type=Path)
_DOCS = click.option("--docs", is_flag=True, help="Write the table of docs/performance.md.")


def _publish(section, table, docs):
    lines = []
    for line in table:
        click.echo(line)
        lines.append(line)
    if docs:
        report.replace_section(section, "\n".join([machine(), "", *lines]))
    sys.exit("FAULT" in "".join(lines))


def machine():
    from llvmlite.binding import get_host_cpu_name

    from fastclf._core.workers import allowed_threads
    from fastclf.kernels.cpu import PATH

    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scikit-learn"))
    return f"CPU {get_host_cpu_name()}, {allowed_threads()} threads, {PATH.name} path; {libraries}."


def run_races(names, slow_peers=False, with_peers=True):
    for name in names:
        try:
            record = run_race(RACES[name], slow_peers, with_peers)
        except UnavailableError as error:
            click.echo(f"skipped {name}: {error}", err=True)
            continue
        for fault in record["faults"]:
            click.echo(f"FAULT in {name}: {fault}", err=True)
        yield name, record


def _save(done, path):
    done["races"] = {name: done["races"][name] for name in RACES if name in done["races"]}
    if path:
        path.write_text(json.dumps(done, indent=1) + "\n")


@click.group()
@click.option("--cifar", type=click.Path(exists=True), help="The CIFAR-10 download or its folder.")
def main(cifar):
    """Race fastclf against the peers that are installed."""
    if cifar:
        os.environ["FASTCLF_CIFAR"] = cifar


@main.command()
@click.option("-k", "pattern", default="", help="Only races whose name has this expression.")
@click.option("--slow-peers", is_flag=True, help="Also run peers that take minutes.")
@click.option("--save", type=FILE, help="Write the run as JSON; races already there are kept.")
@click.option("--docs", is_flag=True, help="Write the table and chart of docs/performance.md.")
def run(pattern, slow_peers, save, docs):
    """Time the races and check their answers."""
    done = json.loads(save.read_text()) if save and save.exists() else {"races": {}}
    if done.setdefault("machine", machine()) != machine():
        raise click.ClickException(f"{save} is from another machine: {done['machine']}")
    click.echo(f"{done['machine']}\n\n{report.HEADER}")
    faults = 0
    for name, record in run_races([n for n in RACES if re.search(pattern, n)], slow_peers):
        click.echo(report.row(name, record))
        done["races"][name], faults = record, faults + len(record["faults"])
        _save(done, save)  # so that an interrupted run keeps what it has
    if re.search(pattern, "start"):
        done["starts"] = start_times()
        click.echo(f"\nfirst call, compiling and cached, in seconds: {done['starts']}")
    _save(done, save)
    if docs:
        report.write_docs(done)
    sys.exit(faults > 0)


@main.command()
@click.argument("saved", type=SAVED)
@click.option("-k", "pattern", default="", help="Only races whose name has this expression.")
@click.option("--tolerance", default=0.2, show_default=True, help="The slowdown that fails.")
def compare(saved, pattern, tolerance):
    """Time fastclf again, beside its times in a saved run."""
    before, failed = json.loads(saved.read_text()), False
    click.echo(f"saved: {before['machine']}\nnow:   {machine()}")
    names = [name for name in before["races"] if name in RACES and re.search(pattern, name)]
    for name, record in run_races(names, with_peers=False):
        old, new = (r["entrants"][OURS] for r in (before["races"][name], record))
        failed |= bool(record["faults"])
        if "seconds" in old and "seconds" in new:
            change = new["seconds"] / old["seconds"] - 1
            notes = "  SLOWER" * (change > tolerance)
            notes += "  OTHER ACCURACY" * (old.get("accuracy") != new.get("accuracy"))
            times = " -> ".join(report.duration(result["seconds"]) for result in (old, new))
            click.echo(f"{change:+7.0%}  {times:22}{name}{notes}")
            failed |= bool(notes)
    sys.exit(failed)


@main.command()
@click.option("--gigabytes", "sizes", multiple=True, type=float, default=[1, 10], show_default=True)
@_DOCS
def files(sizes, docs):
    """Classify large files from the command line. They are made in the temporary folder."""
    _publish("files", file_races.table(sizes), docs)


@main.command()
@click.option("--seeds", default=5, show_default=True)
@_DOCS
def unlabelled(seeds, docs):
    """Accuracy from 10 labels a class, with and without the other rows."""
    _publish("unlabelled", few_labels.table(seeds), docs)


@main.command()
@click.option(
    "-k", "pattern", default="", help="Only cells whose 'model, data' has this expression."
)
@click.option("--worst", default=30, show_default=True, help="How many cells to list.")
@click.option(
    "--save", type=FILE, help="Keep the times as JSON. The peers' that are there are reused."
)
@click.option("--rounds", default=2, show_default=True, help="Each library keeps its best round.")
@_DOCS
def sweep(pattern, worst, save, rounds, docs):
    """Time every estimator and method on many kinds of data, and list the worst ratios."""
    _publish("sweep", sweeps.table(pattern, worst, save, rounds), docs)


@main.command()
@click.option("-k", "pattern", default="", help="Only models whose name has this expression.")
@_DOCS
def growth(pattern, docs):
    """Check that ten times the rows cost no more time and memory than each algorithm needs."""
    _publish("growth", growths.table(pattern), docs)


main()
