"""The agent as a host program sees it."""

import asyncio
import logging
from contextlib import AsyncExitStack, ExitStack
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import msgspec

from redpso.agent.config import Config, load_config, parse_config
from redpso.agent.control.server import control_server
from redpso.agent.errors import UserError
from redpso.agent.inputs import ArrivalClock, Message
from redpso.agent.monitoring import prometheus
from redpso.agent.outputs import Prediction
from redpso.agent.runtime.readers import Reader, Readers
from redpso.agent.runtime.worker import Worker
lazy from redpso.agent.core.engine import Engine, open_engine, warm_up
lazy from redpso.agent.runtime.runner import Runner

log = logging.getLogger("redpso")


def _plain(value: Any) -> object:
    if repr(value) in ("<NA>", "NaT"):  # pandas' gaps.
        return None
    if isinstance(value, datetime):
        return value.isoformat()
    if not hasattr(value, "tolist"):  # As numpy's numbers and arrays have.
        raise TypeError(f"a payload cannot hold a {type(value).__name__}")
    return value.tolist()


_to_json = msgspec.json.Encoder(enc_hook=_plain).encode


def _anchored(config: Config | dict[str, Any]) -> Config:
    """The host may change its working directory later."""
    config = config if isinstance(config, Config) else parse_config(config)
    state_dir = Path(config.state_dir).expanduser().absolute()
    return msgspec.structs.replace(config, state_dir=str(state_dir))


class Agent:
    """Runs on the host's event loop while it is entered with `async with`.

    It installs no signal handler and no log handler; it logs to the logger `redpso`.
    """

    def __init__(self, config: Config | dict[str, Any], *, socket_dir: Path | None = None) -> None:
        """Without an `mqtt` table in `config`, input comes from `feed` alone."""
        self.config = _anchored(config)
        self._socket_dir = socket_dir or Path(self.config.state_dir)
        self._readers = Readers()
        self._now = ArrivalClock()
        self._running: Runner | None = None
        self._changing = asyncio.Lock()
        self._exits = AsyncExitStack()
        self._metrics = ExitStack()

    @classmethod
    def from_file(cls, path: Path | str, *, broker: bool = True) -> Self:
        config = load_config(path)
        return cls(config if broker else msgspec.structs.replace(config, mqtt=None))

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            self._readers = Readers() if self._readers.closed else self._readers
            exits.callback(self._readers.close)
            self._work = Worker()
            exits.callback(self._work.close)
            on_worker = ExitStack()
            exits.push_async_exit(lambda *error: self._work(on_worker.__exit__, *error))
            engine = await self._work(self._open, on_worker)
            runner = self._running = Runner(engine, self._work, self._readers)
            exits.push_async_callback(self._stop, runner)
            exits.push_async_callback(self._work, self._metrics.close)
            await self._serve_metrics(self.config)
            if link := runner.new_link(self.config, engine.intake.decoder.filters):
                await runner.attach(link)
            server = control_server(Path(self.config.state_dir), self._socket_dir, self._command)
            await exits.enter_async_context(server)
            self._exits = exits.pop_all()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        # Neither the host's own error nor its cancellation is a reason for an unclean stop.
        closing = asyncio.create_task(self._exits.aclose())
        try:
            await asyncio.shield(closing)
        except asyncio.CancelledError:
            await closing
            raise

    def predictions(self) -> Reader:
        """Yield each prediction until the agent stops. A slow reader holds back the input."""
        return self._readers.read()

    async def feed(self, topic: str, payload: object) -> list[Prediction]:
        """Take a reading or a label as if the broker had sent it, and return its predictions.

        A payload that is neither bytes nor text is taken as JSON.
        """
        if isinstance(payload, bytes | bytearray | memoryview):
            data = bytes(payload)
        else:
            data = payload.encode() if isinstance(payload, str) else _to_json(payload)
        # Shielded: once the engine has the message, its answer must go out.
        return await asyncio.shield(self._runner.handle([Message(topic, data, self._now())]))

    async def status(self) -> dict[str, Any]:
        return await self._command({"command": "status"})

    async def checkpoint(self) -> int:
        """Make everything so far durable, and return the checkpoint's number."""
        return int((await self._command({"command": "save"}))["seq"])

    async def reload(self, config: Config | dict[str, Any]) -> None:
        """Go on under `config`. If it is bad, raise `UserError` and keep the old one."""

        async def whole() -> None:
            async with self._changing:
                await self._change_to(_anchored(config))

        await asyncio.shield(whole())  # Half a reload would leave the agent deaf.

    async def _change_to(self, config: Config) -> None:
        runner, old = self._runner, self.config
        for key in ("name", "state_dir"):
            if getattr(config, key) != getattr(old, key):
                raise UserError(f"a change of {key} needs a restart")
        if config.model.threads != old.model.threads or bool(config.mqtt) != bool(old.mqtt):
            raise UserError("a change of model.threads, or to or from no broker, needs a restart")
        link = runner.new_link(config, config.decoder().filters)  # It checks the certificates.
        if config.monitor.prometheus != old.monitor.prometheus:
            await asyncio.to_thread(self._metrics.close)
            try:
                await self._serve_metrics(config)
            except UserError:
                await self._serve_metrics(old)
                raise
        await runner.configure(config, link)
        self.config = config

    async def watch(self) -> None:
        """Wait until the agent stops, and raise what made it fail, if anything did."""
        await asyncio.shield(self._runner.ended)

    @property
    def stalled_s(self) -> float:
        """How long the pipeline has made no progress, for a watchdog."""
        return self._runner.stalled_s

    @property
    def _runner(self) -> Runner:
        if self._running is None:
            raise UserError("the agent is not running; use it inside `async with`")
        if self._running.ended.done():
            self._running.ended.result()
        return self._running

    async def _command(self, request: dict[str, Any]) -> dict[str, Any]:
        return await asyncio.shield(self._runner.command(request))

    def _open(self, exits: ExitStack) -> Engine:
        _ = Runner  # Its imports load here, and not on the host's loop.
        engine = exits.enter_context(open_engine(self.config, publishes=bool(self.config.mqtt)))
        warm_up()
        return engine

    async def _stop(self, runner: Runner) -> None:
        async with self._changing:
            self._running = None
        await runner.stop()
        runner.ended.result()  # After a failure no checkpoint is written: the state may be unsound.

    async def _serve_metrics(self, config: Config) -> None:
        loop = asyncio.get_running_loop()

        def status() -> dict[str, Any]:
            return asyncio.run_coroutine_threadsafe(self.status(), loop).result(timeout=10)

        await self._work(self._metrics.enter_context, prometheus.serve(config.monitor, status))
