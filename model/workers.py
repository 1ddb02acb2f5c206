"""Doing independent tasks on several cores. Kernels release the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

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
