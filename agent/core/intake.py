"""Messages become readings and labels for the router, once each, or are rejected."""

import logging
from pathlib import Path

from redpso.agent.config import Config
from redpso.agent.core import events
from redpso.agent.core.complaints import Complaints
from redpso.agent.core.pipeline import Pipeline
from redpso.agent.core.quarantine import Quarantine
from redpso.agent.core.recorder import Recorder
from redpso.agent.core.router import Router
from redpso.agent.inputs import Message, SessionOpened
from redpso.agent.topics import agent_topic
from redpso.sensors.decoder import Decoder
from redpso.sensors.records import Decoded
from redpso.sensors.states import Moment
from redpso.sensors.topics import DEFAULT_SOURCE, overlap
from redpso.state.database import UnavailableError
from redpso.state.store import Store

CELLS_PER_MESSAGE_MAX = 2_000_000  # Its rows are all in memory until the next commit.

log = logging.getLogger("redpso")


class Intake:
    def __init__(
        self,
        config: Config,
        decoder: Decoder,
        pipeline: Pipeline,
        store: Store,
        recorder: Recorder,
        router: Router,
    ) -> None:
        self.complaints = Complaints()
        self.arrays: list[tuple[int, int]] = []  # The first row of each array, and the one after.
        self._pipeline, self._router = pipeline, router
        self._store, self._recorder = store, recorder
        self._totals = store.totals
        self._own_topics = agent_topic(config.name, "")
        self._quarantine = Quarantine(Path(config.state_dir))
        self._heard_filters: list[str] = []  # The broker has long been sending us these.
        self._decoder_state: bytes | None = store.database.note("decoder")
        self.use(decoder)

    def use(self, decoder: Decoder) -> None:
        """Go on with `decoder`, from the state that was last saved."""
        if self._decoder_state:
            decoder.restore(self._decoder_state)
        self.decoder, decoder.states.newest_row = decoder, self._newest_row

    def save_decoder(self) -> None:
        if (state := self.decoder.changes()) is not None:
            self._decoder_state = state
            self._store.database.set_note("decoder", state)

    def open_session(self, session: SessionOpened) -> None:
        ledger = self._recorder.ledger
        if not session.resumed:
            self._store.receipts.reset()
            if ledger.filters:
                self._totals["sessions_lost"] += 1
                log.warning("the broker lost this agent's session, and what was queued in it")
        self.decoder.states.connected_at = session.arrived
        self._heard_filters = ledger.filters if session.resumed else []
        ledger.filters = list(self.decoder.filters)
        self.resume(session.arrived)

    def resume(self, now: float) -> None:
        """Input flows again. The time since it last did is no sensor's silence."""
        ledger = self._recorder.ledger
        self._router.feed(events.Connected(now, ledger.listened_at))
        ledger.listened_at = now

    def receive(self, message: Message) -> None:
        if not message.dup:
            self._receive(message)
        elif self._quarantine.holds(message):
            self._reject(message, "the agent has failed on it; please report this fault")
        else:  # It has been sent before, and may be what stopped the agent: it runs alone.
            self._pipeline.run()
            with self._quarantine.watching(message):
                self._receive(message)
                self._pipeline.run()

    def _receive(self, message: Message) -> None:
        topic, packet_id, totals = message.topic, message.packet_id, self._totals
        receipts = self._store.receipts
        if packet_id and (skipped := receipts.skipped(packet_id)):
            totals["dropped_by_broker"] += skipped
        if topic.startswith(self._own_topics):
            return
        self._recorder.dirty = True
        if packet_id == 0:
            totals["messages_at_qos0"] += 1
        elif packet_id and receipts.is_repeat(packet_id, message.dup, topic, message.payload):
            totals["redelivered"] += 1
            return
        decoded = self.decoder.decode(
            topic, message.payload, message.retain, message.arrived, by_column=True
        )
        if decoded.alike or (decoded.readings and decoded.is_array):
            self._read_array(message, decoded)
        elif decoded.readings:
            self._router.read(decoded.readings, message.arrived)
        if decoded.labels and message.retain and self._has_heard(topic):
            totals["ignored"] += 1  # It came live too, and its id may be another row's by now.
        elif decoded.labels:
            for label in decoded.labels:
                if label.source == DEFAULT_SOURCE:
                    label.source = self._pipeline.window.source_meant_by(label.source)
            self._router.label(decoded.labels, message.arrived, stale=message.retain)
        if decoded.ignored:
            totals["ignored"] += 1
        if decoded.bad_clocks:
            totals["bad_clocks"] += decoded.bad_clocks
        for reason in decoded.rejected:
            self._reject(message, reason)

    def _read_array(self, message: Message, decoded: Decoded) -> None:
        first, alike = self._pipeline.next_seq, decoded.alike
        if not (alike and self._router.read_alike(alike, message.arrived)):
            readings = alike.readings() if alike else decoded.readings
            if (cells := self._pipeline.window.joined_cells(readings)) > CELLS_PER_MESSAGE_MAX:
                over = f"{cells:,} values, over {CELLS_PER_MESSAGE_MAX:,}"
                self._reject(message, f"its joined rows would hold {over}; send shorter arrays")
                return
            self._router.read(readings, message.arrived)
        self.arrays.append((first, self._pipeline.next_seq))

    def _newest_row(self, source: str) -> Moment | None:
        try:
            row = self._store.matcher.waiting.newest(source)
        except UnavailableError:
            return None
        return (row.arrived, row.time) if row else None

    def _has_heard(self, topic: str) -> bool:
        return any(overlap(each, topic) for each in self._heard_filters)

    def _reject(self, message: Message, reason: str) -> None:
        self._totals["rejected"] += 1
        self._recorder.dirty = True
        self.complaints.add(message, reason)
