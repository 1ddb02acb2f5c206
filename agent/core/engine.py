"""The agent without its network: messages pass the decoder, the store and the pipeline.

It is synchronous, and all calls come from one thread at a time.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from redpso.agent.config import Config, ModeChoice
from redpso.agent.core import events
from redpso.agent.core.events import PipelineSettings
from redpso.agent.core.intake import Intake
from redpso.agent.core.pipeline import Outcome
from redpso.agent.core.publishing import Wording
from redpso.agent.core.recorder import Recorder
from redpso.agent.core.recovery import recover
from redpso.agent.core.router import Router
from redpso.agent.errors import UserError
from redpso.agent.inputs import Input, SessionOpened
from redpso.agent.monitoring.monitor import warm_up as warm_up_monitor
from redpso.agent.outputs import Notice, Prediction
from redpso.model.learner import warm_up as warm_up_learner
from redpso.state.checkpoints import Checkpoints
from redpso.state.errors import StateError
from redpso.state.lock import locked
from redpso.state.outbox import Outgoing
from redpso.state.upkeep import Retention

REPLAY_WORTH_SAVING_BYTES = 1 << 20

log = logging.getLogger("redpso")


@dataclass
class Results:
    predictions: list[Prediction]
    outgoing: list[Outgoing]
    learned: int = 0
    cells: int = 0
    alarmed: bool = False  # The broker now retains something that a crash must not undo.


def warm_up() -> None:
    """Compile or load every kernel, so that none does so in mid-stream."""
    warm_up_learner()
    warm_up_monitor()


@contextmanager
def open_engine(config: Config, *, publishes: bool, as_stored: bool = False) -> Iterator[Engine]:
    """Hold the state directory and recover from it. A clean exit writes a checkpoint.

    `as_stored` keeps the settings that the agent last ran with, and so its model.
    """
    try:
        with locked(Path(config.state_dir)):
            engine = Engine(config, publishes=publishes, as_stored=as_stored)
            try:
                yield engine
                changed = engine.recorder.dirty or engine.recorder.unsaved_bytes
                if not engine.commit("stop" if changed else None).result():
                    failure = engine.store.database.failure
                    raise UserError(f"the disk has failed ({failure}); recent data is not saved")
            finally:
                engine.store.database.close()
    except StateError as error:
        raise UserError(str(error)) from error


class Engine:
    def __init__(self, config: Config, *, publishes: bool, as_stored: bool = False) -> None:
        self.config = config
        self._publishes = publishes
        self._wording = Wording(config)
        self._notices: list[Notice] = []

        decoder = config.decoder()  # A bad config is refused before the state is touched.
        checkpoints = Checkpoints(Path(config.state_dir))
        settings = _pipeline_settings(config)
        recovered = recover(checkpoints, settings, _retention(config), config.model.threads)
        self.pipeline, self.store = recovered.pipeline, recovered.store
        self.troubles = recovered.troubles
        self.recorder = Recorder(recovered, checkpoints, config.store)
        self.router = Router(self.pipeline, self.store, self.recorder)
        self._totals = self.store.totals
        self._flushed_seq = self.pipeline.next_seq
        self.intake = Intake(config, decoder, self.pipeline, self.store, self.recorder, self.router)
        for trouble in self.troubles:
            log.warning("%s", trouble)
        if (is_new := self.store.journal.end == 0) or not as_stored:
            self._apply_settings(config, force=is_new)
            self.set_mode("red-pso", "started")
        if self.recorder.unsaved_bytes > REPLAY_WORTH_SAVING_BYTES:
            self.commit("recovered")  # Or each further crash would replay all of it again.

    def handle(self, batch: Sequence[Input]) -> Results:
        for item in batch:
            if isinstance(item, SessionOpened):
                self.intake.open_session(item)
                self._wording = Wording(self.config)
                self._notices += self.pipeline.monitor.retained()
            else:
                self.intake.receive(item)
        return self.flush()

    def tick(self, now: float, flowing: bool) -> Results:
        """Let time pass. Unless input is `flowing`, silence says nothing about the sensors."""
        self.intake.complaints.sum_up(now)
        due = self.pipeline.monitor.due(now)
        if flowing:
            self.recorder.ledger.listened_at = now
        if flowing and (due or self.pipeline.window.needs_ticks):
            was_dirty = self.recorder.dirty
            self.router.feed(events.Ticked(now))
            made_rows = self.pipeline.next_seq > self._flushed_seq
            # A tick that did nothing is no reason to write to the disk.
            self.recorder.dirty = was_dirty or due or made_rows or len(self.recorder.packed) > 3600
        return self.flush()

    def catch_up(self, now: float) -> tuple[Results, bool]:
        """Do one slice of the work that can wait. Also return whether there is more."""
        more = self.store.database.busy or self.router.catch_up(now)
        return self.flush(), more

    def absorb_history(self) -> None:
        """Run the model on rows from a file, whose predictions are no news to anybody."""
        self._run()

    def flush(self) -> Results:
        """Run the model, and word what it has to say."""
        first, arrays = self._flushed_seq, self.intake.arrays
        outcome = self._run()
        notices = self._notices + outcome.notices
        self._notices, self.intake.arrays = [], []
        self._totals["predictions"] += len(outcome.predictions)
        self._totals["rows_unknown"] += outcome.blind
        outgoing = []
        if self._publishes:
            outgoing = self._wording.predictions(outcome.predictions, first, arrays)
            outgoing += self._wording.notices(notices)
            self.store.outbox.add(outgoing)
        alarmed = any(notice.retain for notice in outcome.notices)
        return Results(outcome.predictions, outgoing, outcome.learned, outcome.cells, alarmed)

    def commit(self, checkpoint: str | None = None, *, requested: bool = False) -> Future[bool]:
        self.intake.save_decoder()
        return self.recorder.commit(checkpoint, requested=requested)

    def save_model(self, reason: str) -> int:
        """Wait for a checkpoint, before the model is replaced. Return its number."""
        seq = self.recorder.next_checkpoint_seq()
        self.commit(reason, requested=True).result()
        if problem := self.recorder.why_missing(seq):
            raise UserError(f"the model stays, since it cannot be saved first: {problem}")
        return seq

    def configure(self, config: Config) -> None:
        """Go on under a changed config. If it is bad, nothing changes."""
        decoder = config.decoder()
        self._apply_settings(config)
        self.intake.save_decoder()
        self.intake.use(decoder)
        self.config, self._wording = config, Wording(config)
        self.recorder.settings = config.store
        self.store.upkeep.retention = _retention(config)
        self.set_mode(self.pipeline.learner.mode, "reloaded", postpone=self.router.postponing)

    @property
    def mode_choice(self) -> ModeChoice:
        """The config's mode, unless an operator has chosen another since it last changed."""
        pinned = self.recorder.ledger.pinned
        return pinned[1] if pinned else self.config.model.mode

    def set_mode(self, wanted: str, cause: str, *, postpone: bool = False) -> None:
        """Switch to the mode that is `wanted`, unless another is pinned."""
        if self.mode_choice != "auto":
            wanted, cause, postpone = self.mode_choice, "pinned", False
        if postpone and not self.router.postponing:
            log.warning("still behind in red2 mode; learning is put off")
        self.router.postponing = postpone
        if wanted != self.pipeline.learner.mode:
            log.info("mode %s: %s", wanted, cause)
            self.router.feed(events.ModeSet(time.time(), wanted, cause))

    def _run(self) -> Outcome:
        outcome = self.pipeline.flush()
        self.recorder.pack_events()
        self._flushed_seq, self.router.range_work = self.pipeline.next_seq, 0
        self._totals["labels_learned"] += outcome.learned
        self._totals["labels_beyond_classes"] += outcome.unlearned
        self._totals["blocks"] += outcome.blocks
        return outcome

    def _apply_settings(self, config: Config, *, force: bool = False) -> None:
        settings = _pipeline_settings(config)
        if self.pipeline.starts_new_model(settings) and self.pipeline.learner.learned:
            seq = self.save_model(f"before {settings.variant}")
            log.warning("a new %s model starts; checkpoint %d has the old", settings.variant, seq)
        ledger = self.recorder.ledger
        if ledger.pinned and ledger.pinned[0] != config.model.mode:
            ledger.pinned, self.recorder.dirty = None, True
        if force or settings != self.pipeline.settings:
            self.router.feed(events.Configured(time.time(), settings))


def _pipeline_settings(config: Config) -> PipelineSettings:
    return PipelineSettings(
        variant=config.model.variant,
        seed=config.model.seed,
        timezone=config.timezone,
        window=config.window,
        limits=config.limits,
        monitor=config.monitor,
    )


def _retention(config: Config) -> Retention:
    labels = config.labels
    return Retention(
        keep_s=labels.keep_days * 86_400,
        keep_bytes=labels.keep_mb * 2**20,
        default_class=labels.default_class,
        default_after_s=labels.default_after_days * 86_400,
        default_margin_s=labels.default_margin_s,
    )
