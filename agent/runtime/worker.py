"""The engine's thread. Nothing slow runs on the event loop, which may be a host's."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


class Worker:
    """Calls run one at a time, in the order in which they were made."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "redpso-engine")
        self._loop = asyncio.get_running_loop()

    def __call__[Result, *Arguments](
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> asyncio.Future[Result]:
        return self._loop.run_in_executor(self._thread, function, *arguments)

    def close(self) -> None:
        self._thread.shutdown(wait=False)
