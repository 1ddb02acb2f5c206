"""How the predictions made at the time compare with the labels that came."""

from collections import Counter
from collections.abc import Iterable
from statistics import median_high
from typing import Annotated, Any

from msgspec import Meta, Struct

from redpso.state.records import Lesson

ROUND_LABELS = 50
RECENT_ROUNDS = 20
NO_ANSWER = ""

Count = Annotated[int, Meta(ge=0, le=2**62)]
Confusion = dict[str, dict[str, Annotated[int, Meta(ge=1, le=2**62)]]]  # By label, then answer.


class Round(Struct):
    """A run of consecutive labels."""

    confusion: Confusion = {}
    repeats: Count = 0  # Labels that equalled their source's previous one.
    delay_s: float = 0  # The median wait for a label.
    time: float = 0  # When the last label came.

    @property
    def labels(self) -> int:
        return sum(sum(answers.values()) for answers in self.confusion.values())

    @property
    def right(self) -> int:
        return sum(answers.get(label, 0) for label, answers in self.confusion.items())

    @property
    def commonest(self) -> int:
        return max((sum(answers.values()) for answers in self.confusion.values()), default=0)

    def add(self, other: "Round") -> None:
        self.repeats += other.repeats
        for label, answers in other.confusion.items():
            ours = self.confusion.setdefault(label, {})
            for answer, count in answers.items():
                ours[answer] = ours.get(answer, 0) + count


class Scoreboard(Struct):
    """Labels are scored in rounds, so that little is done for each one."""

    total: Round
    recent: Annotated[list[Round], Meta(max_length=RECENT_ROUNDS)] = []
    pairs: Annotated[list[tuple[str, str]], Meta(max_length=ROUND_LABELS - 1)] = []
    delays_s: Annotated[list[float], Meta(max_length=ROUND_LABELS - 1)] = []
    repeats: Count = 0
    previous_labels: dict[str, str] = {}

    def score(self, lessons: list[Lesson], arrivals: list[float]) -> list[Round]:
        """Count `lessons`, and return the rounds that they complete."""
        completed = []
        pairs, delays_s, previous_labels = self.pairs, self.delays_s, self.previous_labels
        for lesson, arrival in zip(lessons, arrivals, strict=True):
            row, label = lesson.row, lesson.label
            pairs.append((label, row.predicted or NO_ANSWER))
            delays_s.append(arrival - row.arrived)
            if previous_labels.get(row.source) == label:
                self.repeats += 1
            else:
                previous_labels[row.source] = label
            if len(pairs) == ROUND_LABELS:
                completed.append(self._close_round(arrival))
        return completed

    def _close_round(self, now: float) -> Round:
        closed = self._open_round()
        closed.time = now
        self.total.add(closed)
        self.recent = [*self.recent[1 - RECENT_ROUNDS :], closed]
        self.pairs.clear()
        self.delays_s.clear()
        self.repeats = 0
        return closed

    def _open_round(self) -> Round:
        confusion: Confusion = {}
        for (label, answer), count in Counter(self.pairs).items():
            answers = confusion.setdefault(label, {})
            answers[answer] = count
        return Round(confusion, self.repeats, max(0, median_high(self.delays_s or [0])))

    def _with_open_round(self, rounds: Iterable[Round]) -> Round:
        merged = self._open_round()
        for closed in rounds:
            merged.add(closed)
        return merged

    def confusion(self) -> Confusion:
        return self._with_open_round([self.total]).confusion

    def status(self) -> dict[str, Any]:
        total, recent = self._with_open_round([self.total]), self._with_open_round(self.recent)
        delays_s = [closed.delay_s for closed in self.recent] or [recent.delay_s]
        return {
            "accuracy": _share(total.right, total.labels),
            "labels_scored": total.labels,
            "recall": _recall(total),
            "recent": {
                "labels": recent.labels,
                "accuracy": _share(recent.right, recent.labels),
                "no_change": _share(recent.repeats, recent.labels),
                "majority": _share(recent.commonest, recent.labels),
                "recall": _recall(recent),
            },
            "label_delay_s": median_high(delays_s) if recent.labels else None,
        }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _recall(scored: Round) -> dict[str, float | None]:
    return {
        label: _share(answers.get(label, 0), sum(answers.values()))
        for label, answers in sorted(scored.confusion.items())
    }
