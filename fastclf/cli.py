"""The `fastclf` command. Libraries are imported inside commands, so that --help is quick."""

import ast
import gc
import json
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Any

import click

from fastclf._names import COMPARED, SHORT_NAMES

_WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf")}
_MOST_SHOWN = 20


class _Commands(click.Group):
    """Errors and warnings are one line on stderr."""

    def invoke(self, context: click.Context) -> Any:
        said: set[str] = set()

        def show(message: Any, *_: Any, **__: Any) -> None:
            if str(message) not in said:
                said.add(str(message))
                click.echo(f"Warning: {message}", err=True)

        with warnings.catch_warnings():
            warnings.showwarning = show
            try:
                return super().invoke(context)
            except BrokenPipeError:
                raise
            except OSError as error:
                place = f"{error.filename}: " if error.filename else ""
                raise click.ClickException(f"{place}{error.strerror or error}") from error
            except MemoryError as error:
                advice = "Use fewer rows, or train with --stream."
                raise click.ClickException(f"Out of memory. {advice} ({error})") from error
            except (ValueError, TypeError, ImportError) as error:
                raise click.ClickException(str(error)) from error


def _options(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def add(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def _columns(name: str, text: str) -> Any:
    return click.option(f"--{name}", multiple=True, metavar="COLUMN", help=text)


_reading = _options(
    click.option(
        "--label",
        metavar="COLUMN",
        help="A name, or a position from 0. By default the last column, or the format's own.",
    ),
    click.option(
        "--format",
        help="csv, tsv, parquet, xlsx, arff, libsvm, npy, npz, hdf5, cifar or idx, "
        "where the name does not tell; csv.gz and the like for a packed pipe.",
    ),
    click.option("--encoding", help="Of text, such as utf-8, gbk or cp1252."),
    click.option("--sep", help="The separator: one character, tab or space."),
    click.option("--quote", help="The quote character, or none."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--skip-rows", type=click.IntRange(0), metavar="N", help="Lines above the table."),
    click.option("--header/--no-header", default=None, help="Whether the first row has names."),
    click.option("--sheet", help="Of a workbook."),
    click.option("--x", metavar="KEY", help="The array of rows, in npz or HDF5."),
    click.option("--y", metavar="KEY", help="The array of labels; for npy and IDX, their file."),
)
_preparing = _options(
    _columns("ignore", "Leave out, such as an id. Repeat it, or list columns with commas."),
    _columns("text", "Free text in any language, read as character n-grams."),
    _columns("categorical", "Categories, though they look like numbers; or all."),
    _columns("numeric", "Numbers, though they look like codes; or all."),
    click.option("--scale", is_flag=True, help="Give numbers the mean 0 and the variance 1."),
)
_as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_plot = click.option("--plot", metavar="PNG", help="Also draw a chart to this file.")


def _parameters(_context: Any, _option: Any, pairs: tuple[str, ...]) -> dict[str, Any]:
    found = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise click.BadParameter(f"{pair!r} is not name=value.")
        try:
            found[name] = _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
        except ValueError, SyntaxError, RecursionError:
            found[name] = text
    return found


def _check_output(out: str | None, *inputs: str | None) -> None:
    """Before the work, so that a long fit is not lost to a slip."""
    from fastclf._core.atomic import check_writable
    from fastclf.io._output import refuse_overwriting

    if out == "-":
        raise ValueError("Only predict writes to standard output. Name a file.")
    if out is not None:
        check_writable(out)
        refuse_overwriting([out], inputs)


def _show(result: Any, as_json: bool, plot: str | None) -> None:
    click.echo(json.dumps(result.as_dict(), ensure_ascii=False) if as_json else str(result))
    if plot:
        from fastclf._core.plotting import save_plot

        save_plot(result.plot, plot)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fastclf")
def main() -> None:
    """Fast, exact classical classifiers. DATA is a file, a folder of images, or - for a pipe."""


@main.command(epilog=f"MODEL is one of: {', '.join(SHORT_NAMES)}.")
@click.argument("model")
@click.argument("data")
@click.option("-o", "--out", required=True, metavar="FILE", help="The model file to write.")
@click.option(
    "-p",
    "--param",
    "parameters",
    multiple=True,
    callback=_parameters,
    metavar="NAME=VALUE",
    help="A parameter of the model, such as C=10.",
)
@_preparing
@click.option("--stream", is_flag=True, help="Train in chunks, for data larger than memory.")
@click.option(
    "--epochs", default=5, show_default=True, help="Of sgd, perceptron and mlp, with --stream."
)
@_reading
def train(model: str, data: str, out: str, **options: Any) -> None:
    """Fit a model and save it."""
    from fastclf import batch, storage
    from fastclf.batch._report import printable

    _check_output(out, data, options["y"])
    storage.save(fitted := batch.train(model, data, verbose=sys.stderr.isatty(), **options), out)
    facts = batch.describe(fitted)
    label = f", label: {facts['label']!r}" * (facts["label"] not in (None, "its own"))
    sizes = f"features: {facts['features']:,}, classes: {len(facts['classes']):,}{label}"
    click.echo(printable(f"Saved {facts['model']} to {out} ({sizes})."), err=True)


@main.command()
@click.argument("model", metavar="FILE")
@click.argument("data", nargs=-1, required=True)
@click.option(
    "-o",
    "--out",
    metavar="OUT",
    help="A .csv, .tsv, .parquet or .npy file, or a folder/ for a file from each input. "
    "By default, CSV on stdout.",
)
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@_columns("keep", "Copy this column to the output.")
@click.option("--scheduler", metavar="ADDRESS", help="Share the files among a Dask cluster.")
@_reading
def predict(model: str, data: tuple[str, ...], out: str | None, **options: Any) -> None:
    """Classify each row with the model in FILE."""
    from fastclf import batch

    shares_terminal = out is None and sys.stdout.isatty()
    batch.predict(model, data, out, verbose=sys.stderr.isatty() and not shares_terminal, **options)


@main.command()
@click.argument("model", metavar="FILE")
@click.argument("data")
@_as_json
@_plot
@_reading
def evaluate(model: str, data: str, as_json: bool, plot: str | None, **options: Any) -> None:
    """Accuracy, precision, recall and the confusion matrix."""
    from fastclf import batch

    _check_output(plot, model, data, options["y"])
    _show(batch.evaluate(model, data, verbose=sys.stderr.isatty(), **options), as_json, plot)


@main.command()
@click.argument("data")
@click.argument("more", nargs=-1, metavar="")
@click.option(
    "--models",
    multiple=True,
    metavar="MODEL ...",
    help=f"Short names, as for train. [default: {','.join(COMPARED)}]",
)
@click.option(
    "--against", type=click.Choice(["sklearn"]), help="Also run each model's namesake there."
)
@click.option("--folds", default=5, show_default=True, help="Of the cross-validation.")
@_as_json
@_plot
@_preparing
@_reading
def compare(
    data: str,
    more: tuple[str, ...],
    models: tuple[str, ...],
    as_json: bool,
    plot: str | None,
    **options: Any,
) -> None:
    """Cross-validate models on your data."""
    from fastclf import batch

    if models and more and data.lower() in SHORT_NAMES and more[-1].lower() not in SHORT_NAMES:
        data, more = more[-1], (data, *more[:-1])  # --models knn svc DATA
    _check_output(plot, data, options["y"])
    names = ",".join([*models, *more]).replace(",", " ").split() or COMPARED
    _show(batch.compare(data, names, verbose=sys.stderr.isatty(), **options), as_json, plot)


@main.command()
@click.argument("model", metavar="[FILE]", required=False)
@_as_json
def info(model: str | None, as_json: bool) -> None:
    """Describe a model, or this installation."""
    from fastclf import batch
    from fastclf.batch._report import printable

    def line(key: str, value: Any) -> str:
        if isinstance(value, list):
            rest = f", ... ({len(value):,} in all)" * (len(value) > _MOST_SHOWN)
            value = ", ".join(map(str, value[:_MOST_SHOWN])) + rest
        return printable(f"{key}: {value}")

    facts = batch.describe(model)
    if as_json:
        click.echo(json.dumps(facts, ensure_ascii=False))
        return
    for key, value in facts.items():
        if isinstance(value, dict) and value:
            click.echo("\n  ".join([f"{key}:", *(line(*item) for item in value.items())]))
        elif value not in ([], {}):
            click.echo(line(key, value))


@main.command()
def demo() -> None:
    """Classify handwritten digits, beside scikit-learn."""
    from fastclf._demo import race_on_digits

    click.echo(
        "1,797 images of digits; half train. The first run compiles for some seconds.", err=True
    )
    click.echo(f"{'classifier':24}{'library':14}{'accuracy':>9}{'fit + predict':>15}")
    for entry in race_on_digits():
        timing = f"{1000 * entry.seconds:.2f} ms"
        click.echo(f"{entry.classifier:24}{entry.library:14}{entry.accuracy:9.2%}{timing:>15}")


def run() -> None:
    """The program. A polite kill unwinds as Ctrl-C does, which removes unfinished files."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Collecting among the libraries' objects, as they load and at exit, takes half a second.
    gc.set_threshold(200_000)
    try:
        main(prog_name="fastclf")
    finally:
        gc.freeze()
