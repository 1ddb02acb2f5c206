"""Doing independent tasks on several cores. Kernels release the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

SHARED_CELLS_MIN = 50_000
Result = TypeVar("Result")


class Workers:
    def __init__(self, threads: int) -> None:
        self.helpers = threads - 1  # The calling thread works too.
        self._pool = ThreadPoolExecutor(self.helpers, "redpso-model") if self.helpers else None

    def do(self, tasks: Iterable[Callable[[], Result]]) -> list[Result]:
        """Start the tasks in order, each as soon as it is yielded, and return their results."""
        if not self._pool:
            return [task() for task in tasks]
        started = [(task, self._pool.submit(task)) for task in tasks]
        own = {future: task() for task, future in started if future.cancel()}
        return [own[future] if future in own else future.result() for _, future in started]

    def share(self, work: Callable[[int, int], object], size: int, *, cells_each: int) -> None:
        """Call `work(first, end)` on parts of a range: several, if worth waking a thread."""
        parts = min(size, 1 + self.helpers * (size * cells_each >= SHARED_CELLS_MIN))
        self.do(
            partial(work, size * part // parts, size * (part + 1) // parts) for part in range(parts)
        )
