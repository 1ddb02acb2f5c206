"""The loops that keep an engine going: input, commits, time, and work that can wait."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from functools import partial
from typing import Any

from redpso.agent.config import Config
from redpso.agent.core.commands import execute
from redpso.agent.core.engine import Engine, Results
from redpso.agent.inputs import Input
from redpso.agent.mqtt.connection import wait_for_event
from redpso.agent.mqtt.link import Link
from redpso.agent.outputs import Prediction
from redpso.agent.runtime.cpu import Causes, cpu_on_offer
from redpso.agent.runtime.governor import Effort, Governor, Load
from redpso.agent.runtime.readers import Readers
from redpso.agent.runtime.worker import Worker

STATUS_INTERVAL_S = 10
# Rows, predicted or learned, stay in memory until the commit.
CELLS_PER_COMMIT_MAX, CELLS_PER_ROW = 200_000, 36
BYTES_PER_COMMIT_MAX = 2 << 20
_GAP_S = 3  # Between ticks: the agent was stopped or behind, or the clock has stepped.
_MEASURE_BACKLOG_FROM = 0.3  # A less busy agent has none.


class Runner:
    def __init__(self, engine: Engine, worker: Worker, readers: Readers) -> None:
        self.engine = engine
        self.link: Link | None = None
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._work, self._readers = worker, readers
        self._governor, self._causes = Governor(), Causes()
        self._load, self._cause = Load(), ""
        self._busy_s = 0.0
        self._unsent = engine.store.outbox.left_over  # What waits for a link.
        self._uncommitted_cells = 0
        self._commit_due = asyncio.Event()
        self._turn = asyncio.Lock()  # Held from a call into the engine until its results are out.
        self._ticked_at = self._committed_at = time.monotonic()
        self._link_tasks: list[asyncio.Task[None]] = []
        self._tasks = [self._start(loop) for loop in (self._commit_loop(), self._tick_loop())]
        self._tasks.append(self._start(self._catch_up_loop()))

    @property
    def stalled_s(self) -> float:
        """How long the engine or the disk has been keeping us waiting."""
        next_commit = self._committed_at + self.engine.config.store.commit_interval_s
        return max(0, time.monotonic() - min(self._ticked_at, next_commit))

    def new_link(self, config: Config, filters: list[str]) -> Link | None:
        if config.mqtt is None:
            return None
        old_filters = self.engine.recorder.ledger.filters
        return Link(config, config.mqtt, filters, old_filters, self.engine.store.outbox)

    async def attach(self, link: Link) -> None:
        """Start on `link`, and give it a moment to connect."""
        self.link = link
        link.publisher.send(self._unsent)
        self._unsent.clear()
        loops = link.run(), self._input_loop(link), self._status_loop(link)
        self._link_tasks = [self._start(loop) for loop in loops]
        for _ in range(100):
            if link.connected or link.subscriber.failures or link.publisher.failures:
                break
            await asyncio.sleep(0.02)

    async def configure(self, config: Config, link: Link | None) -> None:
        """Move to `config`, and to `link` unless the present one serves as well."""
        old = self.engine.config, self.engine.intake.decoder.filters
        async with self._turn:
            await self._work(self.engine.configure, config)
        self._commit_due.set()
        wanted = config.mqtt, config.limits.payload_bytes, self.engine.intake.decoder.filters
        if link and wanted != (old[0].mqtt, old[0].limits.payload_bytes, old[1]):
            await self.detach()
            await self.attach(link)

    async def detach(self) -> None:
        """Finish what has arrived, and leave the broker."""
        if (link := self.link) is None:
            return
        async with self._turn:
            await _cancel(self._link_tasks[1:])
        link.subscriber.stop_listening()
        await self._handle_next(link)
        await link.drain()
        await self._commit()
        link.publish_status({**await self.status(), "connected": False})
        await link.disconnect()
        await _cancel(self._link_tasks)
        self.link, self._unsent = None, link.publisher.unconfirmed()

    async def stop(self) -> None:
        try:
            if not self.ended.done():
                async with self._turn:
                    await _cancel(self._tasks)
                await self.detach()
        finally:
            await _cancel(self._tasks + self._link_tasks)
            if not self.ended.done():
                self.ended.set_result(None)

    async def handle(self, batch: Sequence[Input]) -> list[Prediction]:
        async with self._turn:
            results = await self._handle(batch)
            await self._keep_pace_with_disk()
        return results.predictions

    async def command(self, request: dict[str, Any]) -> dict[str, Any]:
        async with self._turn:
            reply = await self._work(execute, self.engine, request)
            self._deliver(Results([], reply.outgoing))
        if reply.committed:
            await asyncio.wrap_future(reply.committed)
        body = reply.body()
        if request["command"] in ("status", "report"):
            self._complete(body.get("status", body))
        return body

    async def status(self) -> dict[str, Any]:
        return await self.command({"command": "status"})

    def _complete(self, status: dict[str, Any]) -> None:
        status["backlog_s"] = round(self._load.backlog_s, 2)
        if status["mode"] == "red2" and status["mode_choice"] == "auto":
            status["mode_cause"] = self._cause
        if self.link:
            status["connected"] = self.link.connected
            status["broker"], warnings = self.link.describe()
            status["warnings"][:0] = warnings
            if not self._readers.have_room.is_set():
                status["warnings"].insert(
                    0, "input waits for an iterator of predictions to be read"
                )

    async def _input_loop(self, link: Link) -> None:
        while True:
            await link.input_ready()
            await self._readers.have_room.wait()
            await self._handle_next(link)

    async def _handle_next(self, link: Link) -> None:
        async with self._turn:
            batch, receipt = link.take()
            link.handled(receipt, (await self._handle(batch)).cells)
            await self._keep_pace_with_disk()
        if link.window_half_full:
            self._commit_due.set()

    async def _handle(self, batch: Sequence[Input]) -> Results:
        started = time.monotonic()
        results = await self._work(self.engine.handle, batch)
        self._deliver(results)
        self._busy_s += time.monotonic() - started
        return results

    async def _keep_pace_with_disk(self) -> None:
        """Wait if the disk is behind. Others wait too, since the caller holds the turn."""
        if self._uncommitted_cells >= 2 * CELLS_PER_COMMIT_MAX:
            self._uncommitted_cells = 0
            await asyncio.wrap_future(await self._work(self.engine.commit))

    def _deliver(self, results: Results) -> None:
        if self.link and results.outgoing:
            self.link.publisher.send(results.outgoing)
        else:
            self._unsent += results.outgoing
        if results.predictions:
            self._readers.deliver(results.predictions)
        rows = len(results.predictions) + results.learned
        self._uncommitted_cells += results.cells + CELLS_PER_ROW * rows
        bulky = self.engine.recorder.packed_bytes >= BYTES_PER_COMMIT_MAX
        if bulky or results.alarmed or self._uncommitted_cells >= CELLS_PER_COMMIT_MAX:
            self._commit_due.set()

    async def _commit_loop(self) -> None:
        while True:
            await wait_for_event(self._commit_due, self.engine.config.store.commit_interval_s)
            await self._commit()

    async def _commit(self) -> None:
        """Make all that was handled durable, and only then acknowledge it."""
        async with self._turn:
            self._commit_due.clear()
            link, self._uncommitted_cells = self.link, 0
            receipts = link.begin_commit() if link else []
            committing = await self._work(self.engine.commit)
        # On a failed disk we acknowledge all the same: the broker would stop sending otherwise.
        try:
            await asyncio.shield(asyncio.wrap_future(committing))
        except asyncio.CancelledError:
            if link:
                link.cancel_commit(receipts)
            raise
        if link:
            link.acknowledge(receipts)
        self._committed_at = time.monotonic()

    async def _tick_loop(self) -> None:
        before, ledger = self._meters(), self.engine.recorder.ledger
        while True:
            await asyncio.sleep(0.5 if self._load.busy > 0.05 else 1)
            now = self._meters()
            wall_s, busy_s, cpu_s, drops = (a - b for a, b in zip(now, before, strict=True))
            before, busy = now, min(1, max(0, busy_s / wall_s))
            measure = busy > _MEASURE_BACKLOG_FROM
            backlog_s = self.link.backlog_s(measure=measure) if self.link else 0
            self._load = Load(backlog_s, busy, cpu_s / wall_s, dropping=drops > 0)
            await self._govern()
            flowing = self.link is None or (self.link.connected and backlog_s < 1)
            async with self._turn:
                if flowing and abs(time.time() - ledger.listened_at) > _GAP_S:
                    await self._work(self.engine.intake.resume, time.time())
                self._deliver(await self._work(self.engine.tick, time.time(), flowing))
            self._ticked_at = time.monotonic()

    def _meters(self) -> tuple[float, ...]:
        busy_s = self._busy_s + (self.link.busy_s if self.link else 0)
        drops = self.engine.store.totals["dropped_by_broker"]
        return time.monotonic(), busy_s, time.process_time(), drops

    async def _govern(self) -> None:
        if self.engine.mode_choice != "auto":
            self._governor = Governor()
            return
        governor, load, engine = self._governor, self._load, self.engine
        if governor.observe(load, time.monotonic()):
            governor.offer(await asyncio.to_thread(cpu_on_offer), load, time.monotonic())
        mode = "red-pso" if governor.effort is Effort.FULL else "red2"
        postpone = governor.effort is Effort.PREDICT_ONLY
        if mode != engine.pipeline.learner.mode:
            likely = self._causes.likely(load)
            self._cause = f"behind; likely cause: {likely}" if mode == "red2" else "caught up"
        elif postpone == engine.router.postponing:
            return
        async with self._turn:
            await self._work(partial(engine.set_mode, mode, self._cause, postpone=postpone))

    async def _catch_up_loop(self) -> None:
        while True:
            async with self._turn:
                started = time.monotonic()
                results, more = await self._work(self.engine.catch_up, time.time())
                self._deliver(results)
            took_s = time.monotonic() - started
            await asyncio.sleep(max(0.002, took_s * 4 * self._load.busy) if more else 1)

    async def _status_loop(self, link: Link) -> None:
        while True:
            await wait_for_event(link.announced, STATUS_INTERVAL_S)
            link.announced.clear()
            link.publish_status(await self.status())

    def _start(self, loop: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(loop)
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()) and not self.ended.done():
            self.ended.set_exception(error)
            self._readers.close()


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
