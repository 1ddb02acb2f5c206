"""Makes what the pipeline was fed durable: journal records, and now and then a checkpoint."""

import logging
import time
from concurrent.futures import Future
from functools import partial
from typing import Any, NoReturn

import msgspec

from redpso.agent.config import StoreSettings
from redpso.agent.core.abridging import Names, abridge
from redpso.agent.core.citing import REACH_ROWS, cite
from redpso.agent.core.events import Event
from redpso.agent.core.ledger import Record
from redpso.agent.core.recovery import RECALL_BYTES, Recovered
from redpso.state.checkpoint_file import Summary
from redpso.state.checkpoints import Checkpoints
from redpso.state.errors import DamagedError
from redpso.state.store import set_aside

JOURNAL_BYTES_PER_CHECKPOINT = 32 << 20  # Bounds the replay after a crash to a few seconds.
UNWRITTEN_BYTES_MAX = 16 << 20  # Journal that waits in memory for a failed disk to return.
RETRY_S = 5

_encode = msgspec.msgpack.Encoder().encode

log = logging.getLogger("redpso")


class Recorder:
    def __init__(
        self, recovered: Recovered, checkpoints: Checkpoints, settings: StoreSettings
    ) -> None:
        self.settings = settings
        self.checkpoints = checkpoints
        self.ledger = recovered.ledger
        self.newest = recovered.checkpoint
        self.checkpoint_failure: str | None = None
        self.events: list[Event] = []
        self.packed: list[msgspec.Raw] = []  # The events before those.
        self.packed_bytes = 0
        self.dirty = False  # Set by whoever changes something that must be kept.
        self._pipeline, self._store = recovered.pipeline, recovered.store
        self._first_seq = self._pipeline.next_seq
        self.citable_from = self._first_seq  # Every replay of what follows makes these rows.
        self._durable_to = self._store.journal.end
        self._journal_needed_from = checkpoints.journal_needed_from()
        self._names: Names = ()
        self._has_gap = False
        self._checkpoint_tried_at = self._commit_tried_at = time.monotonic()

    @property
    def unsaved_bytes(self) -> int:
        """How much journal there is since the newest checkpoint."""
        return self._store.journal.end - (self.newest.position if self.newest else 0)

    def pack_events(self) -> None:
        """Call this once their rows have tickets. Done now, it finds them in the CPU's cache."""
        first_seq = max(self.citable_from, self._pipeline.next_seq - REACH_ROWS)
        entries = [cite(event, first_seq) for event in self.events]
        self._names = abridge(entries, self._names)
        packed = list(map(_encode, entries))
        self.packed += map(msgspec.Raw, packed)
        self.packed_bytes += sum(map(len, packed))
        self.events.clear()

    def commit(self, checkpoint: str | None = None, *, requested: bool = False) -> Future[bool]:
        """Start a commit of all that is flushed. Given a reason, also write a checkpoint.

        If nothing has changed, nothing is written.
        """
        store, database = self._store, self._store.database
        database.settle()
        if database.damaged:
            self._abandon_database()
        if not database.failure:
            self._durable_to = store.journal.end
        checkpoint = checkpoint or self._checkpoint_reason()
        store.upkeep.store_rows(everything=checkpoint is not None)
        store.shelf.save()
        store.outbox.save()
        store.matcher.ids.forget_oldest()
        if self.dirty or checkpoint or (database.dirty and not database.failure):
            self._append_record()
        store.journal.prune(min(self._journal_needed_from, store.journal.end - RECALL_BYTES))
        if (
            database.failure
            and not checkpoint
            and time.monotonic() < self._commit_tried_at + RETRY_S
        ):
            refused: Future[bool] = Future()
            refused.set_result(False)
            return refused
        self._commit_tried_at = time.monotonic()
        if checkpoint is None or database.failure:  # Then the waiting rows are not on disk.
            return database.commit()
        self._checkpoint_tried_at, self.citable_from = time.monotonic(), self._first_seq
        summary = self.summary(checkpoint, requested)
        return database.commit(partial(self._save, summary, self._state()))

    def _state(self) -> dict[str, Any]:
        return {**self._pipeline.snapshot(), "ledger": msgspec.to_builtins(self.ledger)}

    def _abandon_database(self) -> NoReturn:
        """Save what is in memory, and stop. The next start begins a new database."""
        database = self._store.database
        self._append_record()
        self._save(self.summary("the store is damaged", requested=True), self._state())
        database.close()
        set_aside(database.path.parent)
        raise DamagedError(f"{database.path} is damaged ({database.failure}), and was set aside")

    def next_checkpoint_seq(self) -> int:
        self._store.database.settle()
        return max(self.checkpoints.seqs(), default=0) + 1

    def why_missing(self, seq: int) -> str | None:
        """After the commit that was to write checkpoint `seq`, return why it did not."""
        if self.newest and self.newest.seq >= seq:
            return None
        return self._store.database.failure or self.checkpoint_failure or "the disk had failed"

    def summary(self, reason: str, requested: bool) -> Summary:
        learner = self._pipeline.learner
        return Summary(
            seq=self.next_checkpoint_seq(),
            created=time.time(),
            reason=reason,
            requested=requested,
            position=self._store.journal.end,
            variant=learner.variant,
            labels_learned=learner.learned,
            blocks=learner.blocks,
            classes=list(learner.classes),
            accuracy=self._pipeline.monitor.status()["accuracy"],
        )

    def _append_record(self) -> None:
        store, ledger = self._store, self.ledger
        ledger.totals = dict(+store.totals)
        ledger.clock, ledger.wall_time = store.clock(), time.time()
        self.pack_events()
        record = Record(
            self._first_seq, self.packed, store.matcher.released, store.receipts.unsaved, ledger
        )
        if store.journal.end - self._durable_to < UNWRITTEN_BYTES_MAX:
            store.journal.append(msgspec.msgpack.encode(record))
        else:
            self._has_gap, self.citable_from = True, self._pipeline.next_seq
        self.packed, store.matcher.released, store.receipts.unsaved = [], [], []
        self._first_seq, self.packed_bytes, self.dirty = self._pipeline.next_seq, 0, False
        self._names = ()

    def _checkpoint_reason(self) -> str | None:
        waited_s = time.monotonic() - self._checkpoint_tried_at
        if self._store.database.failure or (self.checkpoint_failure and waited_s < 12 * RETRY_S):
            return None
        if self._has_gap:
            return "the disk is back"
        if self.unsaved_bytes > JOURNAL_BYTES_PER_CHECKPOINT:
            return "long journal"
        if self.unsaved_bytes and waited_s > self.settings.checkpoint_interval_s:
            return "interval"
        return None

    def _save(self, summary: Summary, state: dict[str, Any]) -> None:
        try:
            self._journal_needed_from = self.checkpoints.save(summary, state)
        except Exception as error:  # Even through a fault of ours: a restart would only repeat it.
            self.checkpoint_failure = f"cannot write a checkpoint: {error}"
            log.error("%s", self.checkpoint_failure)
        else:
            self.newest, self.checkpoint_failure, self._has_gap = summary, None, False
