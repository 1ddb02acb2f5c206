"""Rebuilds the pipeline and the store from the newest sound checkpoint and the journal."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from redpso.agent.core import events
from redpso.agent.core.abridging import complete
from redpso.agent.core.citing import CitableRows
from redpso.agent.core.events import PipelineSettings
from redpso.agent.core.ledger import Ledger, Record, contents_of, record_decoder
from redpso.agent.core.pipeline import Pipeline
from redpso.state.checkpoint_file import Summary
from redpso.state.checkpoints import Checkpoints
from redpso.state.database import UnavailableError
from redpso.state.errors import DamagedError
from redpso.state.store import Store, set_aside
from redpso.state.upkeep import Retention

RECALL_BYTES = 16 << 20  # The end of the journal, from which recent ids and packets are recalled.


@dataclass
class Recovered:
    pipeline: Pipeline
    store: Store
    ledger: Ledger
    checkpoint: Summary | None
    troubles: list[str]


def recover(
    checkpoints: Checkpoints, settings: PipelineSettings, retention: Retention, threads: int
) -> Recovered:
    """`settings` serve only where nothing is stored: a replay runs under those of its time."""
    folder = checkpoints.folder.parent
    try:
        return _recover(folder, checkpoints, settings, retention, threads)
    except UnavailableError as error:
        if not error.damaged:
            raise
        set_aside(folder)
        recovered = _recover(folder, checkpoints, settings, retention, threads)
        recovered.troubles.append(f"{error}; it was set aside, with the rows that were waiting")
        return recovered


def _recover(
    folder: Path,
    checkpoints: Checkpoints,
    settings: PipelineSettings,
    retention: Retention,
    threads: int,
) -> Recovered:
    troubles: list[str] = []
    summary, pipeline, ledger = _newest_sound(checkpoints, threads, troubles) or (
        None,
        Pipeline(settings, threads),
        Ledger(),
    )
    position = summary.position if summary else 0
    store = Store(folder, retention, position)
    if troubles:
        troubles[-1] += f"; started from {f'checkpoint {summary.seq}' if summary else 'nothing'}"
        troubles[-1] += " and the journal"
    if store.journal.start > position:
        troubles.append("the journal does not reach back to a sound checkpoint; some is unlearned")
    citable = CitableRows()
    try:
        for at, data in store.journal.since(min(position, store.journal.end - RECALL_BYTES)):
            if data is None:
                troubles.append(f"the journal's record at {at} is damaged and was skipped")
                continue
            record = record_decoder.decode(data)
            complete(record.events)
            _recall(record, store, pipeline if at >= position else None, citable)
            ledger = record.ledger if at >= position else ledger
    except BaseException:
        store.database.close()
        raise
    pipeline.next_seq = max(pipeline.next_seq, store.matcher.waiting.stored.last_seq + 1)
    store.totals.update(ledger.totals)
    if ledger.wall_time is not None:
        store.clock.resume(ledger.clock, ledger.wall_time)
    return Recovered(pipeline, store, ledger, summary, troubles)


def _newest_sound(
    checkpoints: Checkpoints, threads: int, troubles: list[str]
) -> tuple[Summary, Pipeline, Ledger] | None:
    for seq in reversed(checkpoints.seqs()):
        try:
            summary, state = checkpoints.load(seq)
            ledger = msgspec.convert(state.get("ledger"), Ledger)
            return summary, Pipeline.restore(state, threads), ledger
        except DamagedError as error:
            troubles.append(str(error))
        except (ValueError, msgspec.ValidationError) as error:
            troubles.append(f"checkpoint {seq} is damaged: {error}")
    return None


def _recall(
    record: Record[events.Event | events.Cited],
    store: Store,
    pipeline: Pipeline | None,
    citable: CitableRows,
) -> None:
    """Refill what the store holds in memory and, given a pipeline, replay the events too."""
    matcher, waiting = store.matcher, store.matcher.waiting
    store.receipts.recall(record.receipts)
    if pipeline:
        pipeline.next_seq = record.first_seq
    for event in record.events:
        is_citable = type(event) is events.ArrivedAlike
        if type(event) is events.ArrivedAlike:
            event = events.Arrived(event.now, event.alike.readings())
        if isinstance(event, events.Cited):
            for seq, source, row_id, label in event.lessons:
                matcher.ids.set_label(seq, source, row_id, label)
                waiting.release(seq)
            if not pipeline:
                continue
            event = citable.taught(event)
        elif type(event) is events.Arrived:
            next_seq = pipeline.next_seq if pipeline else record.first_seq
            matcher.ids.admit(event.readings, contents_of(event.readings), next_seq)
        elif type(event) is events.Taught:
            for lesson in event.lessons:
                waiting.release(matcher.record(lesson).row.seq)
        for row, _ in pipeline.feed(event) if pipeline else ():
            if is_citable:
                citable.add(row)
            if row.seq > waiting.stored.last_seq:
                row.held_at = record.ledger.clock
                waiting.add(row)
    for seq in record.released:
        waiting.release(seq)
    matcher.ids.forget_oldest()
    if pipeline:
        pipeline.flush()
