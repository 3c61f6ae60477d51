"""Running serial kernels on all cores, with Ctrl-C and a progress bar.

A thread waits a moment for more work, and then ends. Starting one takes as long as a step of many
fits, but a lasting pool would hang a forked child, and Numba's own parallel loops abort under two
callers.
"""

import contextvars
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache, partial
from queue import Empty, SimpleQueue
from typing import Any

import joblib
import numpy as np

INLINE_SECONDS = 4e-4  # below this, waking threads costs about what it saves
_LINGERING_SECONDS = 0.01
_BRIEF_SECONDS = 0.02
_CHUNK_BYTES = 1 << 20
_SECONDS_PER_BYTE = 2e-10
_inside_worker = contextvars.ContextVar("inside_worker", default=False)


@lru_cache(maxsize=1)
def _cores(_second: int) -> int:
    """Counted once a second at most, because it reads several files."""
    return int(joblib.cpu_count())


def allowed_threads() -> int:
    """The cores this process may use, or OMP_NUM_THREADS if that is lower."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = _cores(int(time.monotonic()))
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) > 0 else cores


def spans(count: int, size: int) -> list[slice]:
    """range(count) in pieces of `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def ahead[Result](jobs: Iterable[Callable[[], Result]], threads: int) -> Generator[Result]:
    """The jobs' results, in order. Threads work on the next few while the caller uses one."""
    pool, pending = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


_idle: list[SimpleQueue[Any]] = []  # the inboxes of waiting threads
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: SimpleQueue[Any]) -> None:
    while True:
        try:
            job, finished = inbox.get(timeout=_LINGERING_SECONDS)
        except Empty:
            with suppress(ValueError):  # else a job is on its way
                _idle.remove(inbox)
                return
            continue
        job()
        del job  # and its arrays
        _idle.append(inbox)
        finished.set()


def _hand_over(job: Callable[[], None], finished: threading.Event) -> None:
    try:
        _idle.pop().put((job, finished))
    except IndexError:
        (inbox := SimpleQueue[Any]()).put((job, finished))
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()


def _wait_for(events: list[threading.Event]) -> None:
    for event in events:
        while not event.wait(0.1):  # on Windows, only a timed wait hears Ctrl-C
            pass


class Workers:
    """The threads of one public call.

    Long kernels take `stop` and return early once stop[0] is set. Their results are then never
    used, because `map` raises whatever caused the stop.
    """

    def __init__(self, n_jobs: int | None = None, verbose: int = False) -> None:
        self._n_jobs = n_jobs
        self._verbose = verbose
        self._bar: Any = None
        self.stop = np.zeros(1, np.uint8)

    @cached_property
    def threads(self) -> int:
        allowed = allowed_threads()
        if self._n_jobs is None:
            return allowed
        return max(
            1, min(allowed, self._n_jobs) if self._n_jobs > 0 else allowed + 1 + self._n_jobs
        )

    def threads_for(self, seconds: float) -> int:
        """How many threads `map` gives a job of that length."""
        return 1 if seconds < INLINE_SECONDS or _inside_worker.get() else self.threads

    def map[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task], seconds: float
    ) -> list[Result]:
        """The results of `function` on each task, in order.

        `seconds` guesses the whole job's time on one core. A short job, or one started by a
        worker, runs in the calling thread.
        """
        if seconds < INLINE_SECONDS or _inside_worker.get() or not tasks:
            return [function(task) for task in tasks]
        results: list[Any] = [None] * len(tasks)
        pending, errors = enumerate(tasks), []

        def drain() -> None:
            _inside_worker.set(True)
            for position, task in pending:
                if self.stop[0]:
                    return
                results[position] = function(task)

        def help_out(context: contextvars.Context) -> None:
            try:
                context.run(drain)
            except BaseException as error:
                errors.append(error)
                self.stop[0] = 1

        # In a long job the caller only waits, so it hears Ctrl-C however long a kernel runs.
        joins_in, helpers = seconds < _BRIEF_SECONDS, []
        try:
            for _ in range(min(self.threads, len(tasks)) - joins_in):
                _hand_over(
                    partial(help_out, contextvars.copy_context()), finished := threading.Event()
                )
                helpers.append(finished)
            if joins_in:
                contextvars.copy_context().run(drain)
            _wait_for(helpers)
        except BaseException:
            self.stop[0] = 1
            _wait_for(helpers)
            raise
        if errors:
            raise errors[0]
        return results

    def map_rows[Result](
        self, function: Callable[[slice], Result], count: int, row_bytes: int, passes: float = 1
    ) -> list[Result]:
        """`map` over pieces of rows that fit in cache, for work at about memory's speed."""
        pieces = spans(count, max(1, _CHUNK_BYTES // max(1, row_bytes)))
        return self.map(function, pieces, count * row_bytes * passes * _SECONDS_PER_BYTE)

    @contextmanager
    def progress(self, total: float | None, label: str, unit: str) -> Iterator[None]:
        """Show a bar on stderr, if verbose, that `advance` moves. An inner bar is not shown."""
        if not self._verbose:
            yield
            return
        from tqdm import tqdm

        outer = self._bar
        look = {"desc": label, "unit": unit, "unit_scale": unit == "B"}
        with tqdm(total=total, disable=outer is not None, **look) as self._bar:
            try:
                yield
            finally:
                self._bar = outer

    def advance(self, amount: float = 1, **figures: float) -> None:
        """`figures`, such as a loss, are shown beside the bar."""
        if (bar := self._bar) is not None:
            if figures:
                bar.set_postfix({name: f"{value:.6g}" for name, value in figures.items()}, False)
            bar.update(amount)
