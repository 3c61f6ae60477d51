"""An output for each input, here or on a Dask cluster. Finished ones are not made again."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import pyarrow as pa

from fastclf._core.atomic import replacing
from fastclf._core.cluster import shared
from fastclf._core.extras import extra
from fastclf._core.workers import Workers
from fastclf.batch._answers import Order, tables_of, write_predictions
from fastclf.batch._model import Model
from fastclf.io._formats import is_path
from fastclf.io._output import refuse_overwriting, write_tables
from fastclf.io._source import DataError
from fastclf.io._streams import UNPACKERS

_PIECES = ".arrows"


def _stamp(path: Path) -> list[Any]:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [[str(file), file.stat().st_size, file.stat().st_mtime_ns] for file in files]


class Part(NamedTuple):
    """A receipt beside the output names all that it was made from, and the output itself."""

    data: Path
    out: Path
    recipe: str

    @property
    def receipt(self) -> Path:
        return self.out.with_name(f".{self.out.name}.done")

    def _digest(self) -> str:
        return hashlib.sha256(json.dumps([self.recipe, _stamp(self.out)]).encode()).hexdigest()

    def is_done(self) -> bool:
        try:
            return self.receipt.read_text() == self._digest()
        except FileNotFoundError:
            return False

    def make(self, model: Model, order: Order) -> None:
        if self.is_done():  # by a worker that died before it could say so
            return
        if self.out.suffix == _PIECES:
            _write_pieces(self.out, tables_of(model, [self.data], order, Workers()))
        else:
            write_predictions(model, [self.data], self.out, order, Workers())
        with replacing(self.receipt) as partial:
            partial.write_text(self._digest())


def _write_pieces(path: Path, tables: Any) -> None:
    with replacing(path) as partial, closing(tables), ExitStack() as resources:
        writer = None
        for table in tables:
            writer = writer or resources.enter_context(
                pa.ipc.new_stream(str(partial), table.schema)
            )
            writer.write_batch(table)


def _read_pieces(parts: list[Part]) -> Iterator[pa.RecordBatch]:
    for part in parts:
        with pa.OSFile(str(part.out)) as file:
            yield from pa.ipc.open_stream(file)


def has_parts(out: Any) -> bool:
    return is_path(out) and (
        str(out).endswith(("/", os.sep)) or Path(out).is_dir() or "*" in Path(out).name
    )


def _outputs(inputs: list[Path], out: Any) -> list[Path]:
    if not has_parts(out):
        folder = Path(out).absolute().with_name(f".{Path(out).name}.parts")
        return [folder / f"{number}{_PIECES}" for number in range(len(inputs))]
    pattern = Path(out).absolute() if "*" in Path(out).name else Path(out, "*.csv").absolute()
    stems = [Path(path.stem if path.suffix[1:] in UNPACKERS else path.name).stem for path in inputs]
    if len({stem.casefold() for stem in stems}) < len(stems):
        raise DataError(
            "Two inputs have one name, so their outputs would too. Write one file instead."
        )
    return [pattern.with_name(pattern.name.replace("*", stem)) for stem in stems]


def _spare_siblings(parts: list[Part]) -> None:
    """The user has not named the outputs, and a.csv beside the input a.xlsx is most likely data."""
    for part in parts:
        is_foreign = part.out.exists() and not part.receipt.exists()
        if is_foreign and part.out.parent.samefile(part.data.parent):
            raise DataError(
                f"Cannot write {part.out}: it is beside its input, and no earlier run made it. "
                "Remove it, or write to another folder."
            )


def _on_cluster(
    model: Model, parts: list[Part], order: Order, scheduler: Any, workers: Workers
) -> None:
    distributed = extra("distributed", "dask")

    with ExitStack() as resources:
        if not isinstance(client := scheduler, distributed.Client):
            client = resources.enter_context(distributed.Client(scheduler, set_as_default=False))
        delayed, own = extra("dask", "dask").delayed, shared(model)
        jobs = [
            delayed(_make, pure=False)(own, delayed((part, order), traverse=False))
            for part in parts
        ]
        futures = client.compute(jobs, optimize_graph=False)
        resources.callback(client.cancel, futures)
        failures = []
        for future in distributed.as_completed(futures, loop=client.loop):
            if future.status != "finished":
                failures.append(future)
            workers.advance()
        for future in sorted(failures, key=futures.index):
            future.result()


def _make(model: Model, job: tuple[Part, Order]) -> None:
    job[0].make(model, job[1])


def predict_in_parts(
    model: Model,
    inputs: list[Any],
    out: Any,
    order: Order,
    protected: list[Any],
    scheduler: Any,
    workers: Workers,
) -> None:
    """If `out` is one file, the parts are kept in a hidden folder beside it until all are there."""
    if not is_path(out) or not all(is_path(data) and data != "-" for data in inputs):
        raise DataError("Classifying in parts needs files to read, and -o to write to.")
    paths = [Path(data).absolute() for data in inputs]
    outputs, made_by = _outputs(paths, out), [joblib.hash(model, "sha1"), repr(order)]
    parts = [
        Part(path, own, json.dumps([made_by, _stamp(path)]))
        for path, own in zip(paths, outputs, strict=True)
    ]
    refuse_overwriting(outputs, protected)
    _spare_siblings(parts)
    outputs[0].parent.mkdir(parents=has_parts(out), exist_ok=True)
    due = [part for part in parts if not part.is_done()]
    with workers.progress(len(due), "classifying", "file"):
        if scheduler is None:
            for part in due:
                part.make(model, order)
                workers.advance()
        elif due:
            _on_cluster(model, due, order, scheduler, workers)
    if lost := [part for part in due if not part.out.exists()]:
        raise DataError(f"{lost[0].out} is not here: the workers must share this machine's files.")
    if not has_parts(out):
        write_tables(out, _read_pieces(parts), workers)
        shutil.rmtree(outputs[0].parent)
