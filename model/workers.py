"""Doing independent tasks on several cores. Kernels release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


class Workers:
    def __init__(self, threads: int) -> None:
        self.helpers = threads - 1  # The calling thread works too.
        self._pool = ThreadPoolExecutor(self.helpers, "redpso-model") if self.helpers else None

    def do(self, tasks: Iterable[Callable[[], object]]) -> None:
        """Start the tasks in order, and return when all are done."""
        waiting = deque(tasks)
        pool = self._pool
        helpers = [pool.submit(_work, waiting) for _ in range(self.helpers)] if pool else []
        _work(waiting)
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def _work(waiting: deque[Callable[[], object]]) -> None:
    while True:
        try:
            task = waiting.popleft()
        except IndexError:
            return
        task()
