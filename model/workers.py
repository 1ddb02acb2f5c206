"""Doing independent tasks on several cores. Kernels release the GIL."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import TypeVar

SHARED_CELLS_MIN = 50_000
Result = TypeVar("Result")


class Workers:
    def __init__(self, threads: int) -> None:
        self.helpers = threads - 1  # The calling thread works too.
        self._pool = ThreadPoolExecutor(self.helpers, "redpso-model") if self.helpers else None
        self._chore: Callable[[], None] | None = None
        self._chore_started: Future[None] | None = None

    @contextmanager
    def meanwhile(self, chore: Callable[[], None]) -> Iterator[None]:
        """Let a helper do `chore`, among the next tasks, if it has time before the block ends."""
        self._chore = chore
        try:
            yield
        finally:
            started, self._chore, self._chore_started = self._chore_started, None, None
            if started and not started.cancel():
                started.result()

    def do(self, tasks: Iterable[Callable[[], Result]]) -> list[Result]:
        """Return the tasks' results. The caller does the first; the others start once yielded."""
        if not self._pool:
            return [task() for task in tasks]
        tasks = iter(tasks)
        first = list(islice(tasks, 1))
        started = []
        for task in tasks:
            started.append((task, self._pool.submit(task)))
            if self._chore:  # Early, so that the short tasks can even out the threads' loads.
                self._chore_started = self._pool.submit(self._chore)
                self._chore = None
        results = [task() for task in first]
        own = {future: task() for task, future in started if future.cancel()}
        return results + [
            own[future] if future in own else future.result() for _, future in started
        ]

    def share(self, work: Callable[[int, int], object], size: int, *, cells_each: int) -> None:
        """Call `work(first, end)` on parts of a range: several, if worth waking a thread."""
        parts = min(size, 1 + self.helpers * (size * cells_each >= SHARED_CELLS_MIN))
        self.do(
            partial(work, size * part // parts, size * (part + 1) // parts) for part in range(parts)
        )
