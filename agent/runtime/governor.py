"""Decides how hard the model works. It is handed the time and the measurements."""

from dataclasses import dataclass
from enum import IntEnum

BEHIND_S = 1.5  # A backlog this old, while busy, sheds work.
GROWTH_S, GROWING_FOR_S = 0.2, 1.0  # So does a younger one that grows by this much, for so long.
FAR_BEHIND_S = 10
CALM_S = 10  # How long all must be well before a step back up.
CALM_MAX_S = 640
RELAPSE_S = 60  # Falling behind this soon after a step up doubles the calm that is needed.
_BUSY = 0.6
_RED2_SAVING = 4


class Effort(IntEnum):
    PREDICT_ONLY = 0  # Lessons wait on disk.
    RED2 = 1
    FULL = 2


@dataclass(frozen=True)
class Load:
    backlog_s: float = 0
    busy: float = 0  # The share of wall time spent on input.
    cpu: float = 0  # CPU seconds per second. Starvation lowers it.
    dropping: bool = False  # The broker's queue is overflowing.


class Governor:
    def __init__(self) -> None:
        self.effort = Effort.FULL
        self._changed_at = self._calm_since = 0.0
        self._trough = (0.0, 0.0)  # When the backlog was last short or shrinking, and its age.
        self._raised_at: float | None = None
        self._calm_needed_s: float = CALM_S
        self._cpu_when_behind = 1.0

    def observe(self, load: Load, now: float) -> bool:
        """Shed work if `load` calls for it. Return whether it is time to `offer` more CPU."""
        is_late = self._is_growing(load.backlog_s, now) or load.backlog_s > BEHIND_S
        behind = load.busy > _BUSY and (is_late or load.dropping)
        if behind or load.backlog_s > BEHIND_S / 2 or load.busy > 0.9:
            self._calm_since = now
        if behind and self.effort is Effort.FULL:
            relapse = self._raised_at is not None and now - self._raised_at < RELAPSE_S
            self._calm_needed_s = min(2 * self._calm_needed_s, CALM_MAX_S) if relapse else CALM_S
            self._cpu_when_behind = load.cpu
            self._change(Effort.RED2, now)
        elif behind and self.effort is Effort.RED2 and now - self._changed_at > CALM_S / 2:
            if load.backlog_s > FAR_BEHIND_S or load.dropping:
                self._change(Effort.PREDICT_ONLY, now)
        elif self.effort is Effort.PREDICT_ONLY and now - self._calm_since > CALM_S / 2:
            self._change(Effort.RED2, now)
        return self.effort is Effort.RED2 and now - self._calm_since > self._calm_needed_s

    def offer(self, cpu_on_offer: float, load: Load, now: float) -> None:
        """Return to full effort if this share of a core makes that likely to last."""
        uncontended = cpu_on_offer > min(0.8, 2 * self._cpu_when_behind)
        if uncontended or cpu_on_offer > _RED2_SAVING * load.cpu:
            self._raised_at = now
            self._change(Effort.FULL, now)
        else:
            self._calm_since = now - self._calm_needed_s + CALM_S

    def _is_growing(self, backlog_s: float, now: float) -> bool:
        since, first_s = self._trough
        if first_s < GROWTH_S or backlog_s < first_s:
            self._trough = since, first_s = now, backlog_s
        return now - since >= GROWING_FOR_S and backlog_s > first_s + GROWTH_S

    def _change(self, effort: Effort, now: float) -> None:
        self.effort, self._changed_at, self._calm_since = effort, now, now
