"""Doing independent tasks on several cores. Kernels release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

PART_CELLS_MIN = 25_000  # Fewer are done before another thread would wake.


class _Job[Result]:
    """Tasks that go, in order, to whichever thread is free. Helpers start on them at once."""

    def __init__(
        self, tasks: Iterable[Callable[[], Result]], pool: ThreadPoolExecutor, helpers: int
    ) -> None:
        self._waiting = deque(enumerate(tasks))
        self._results: dict[int, Result] = {}
        self._helping = [pool.submit(self._work) for _ in range(min(helpers, len(self._waiting)))]

    def _step(self) -> bool:
        """Do the next task, if there is one."""
        try:
            place, task = self._waiting.popleft()
        except IndexError:
            return False
        self._results[place] = task()
        return True

    def _work(self) -> None:
        while self._step():
            pass

    def finish(self, stopgap: _Job[None] | None = None) -> list[Result]:
        """Return the results. Rather than wait for a helper, work on `stopgap`."""
        self._work()
        for future in self._helping:
            if not future.cancel():
                while stopgap and not future.done() and stopgap._step():
                    pass
                future.result()
        return [self._results[place] for place in range(len(self._results))]


class Workers:
    def __init__(self, threads: int) -> None:
        self.helpers = threads - 1  # The calling thread works too.
        self._pool = ThreadPoolExecutor(self.helpers, "redpso-model") if self.helpers else None
        self._chores: Iterable[Callable[[], None]] | None = None
        self._chores_job: _Job[None] | None = None

    @contextmanager
    def meanwhile(self, chores: Iterable[Callable[[], None]]) -> Iterator[None]:
        """Keep `chores` for helpers that fall idle. The block ends with all or none done."""
        self._chores = chores
        try:
            yield
        finally:
            job, self._chores, self._chores_job = self._chores_job, None, None
            if job:
                job.finish()

    def do[Result](
        self, tasks: Sequence[Callable[[], Result]], *, then_chores: bool = False
    ) -> list[Result]:
        """Return the tasks' results. The caller does the first."""
        if not self._pool or len(tasks) < 2:
            return [task() for task in tasks]
        others = _Job(tasks[1:], self._pool, self.helpers)
        if then_chores and self._chores:
            self._chores_job, self._chores = _Job(self._chores, self._pool, self.helpers), None
        return [tasks[0](), *others.finish(self._chores_job)]

    def parts[Result](
        self, work: Callable[[int, int], Result], size: int, *, cells_each: int, each: int = 1
    ) -> list[Callable[[], Result]]:
        """Return calls of `work(first, end)` that cover a range: up to `each` for each thread."""
        most = each * (1 + self.helpers) if self.helpers else 1
        count = max(1, min(size, most, size * cells_each // PART_CELLS_MIN))
        return [partial(work, size * at // count, size * (at + 1) // count) for at in range(count)]

    def share[Result](
        self, work: Callable[[int, int], Result], size: int, *, cells_each: int
    ) -> list[Result]:
        """Call `work(first, end)` on parts of a range: several, if worth waking a thread."""
        return self.do(self.parts(work, size, cells_each=cells_each))
