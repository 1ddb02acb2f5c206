"""How the predictions made at the time compare with the labels that came."""

from collections import Counter
from collections.abc import Iterable
from statistics import median_high
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from redpso.agent.monitoring.records import SOURCES_MAX, Count, Seconds
from redpso.agent.monitoring.streaks import Streak
from redpso.model.monitoring.drift import ROUND_LABELS
from redpso.state.records import Lesson

RECENT_ROUNDS = 20
CLASSES_MAX = 256
OTHER_CLASSES = "(other)"

Confusion = dict[str, dict[str, Count]]  # By label, then by answer.


class Tally(Struct):
    """How many labels the model and the two baselines got right."""

    labels: Count = 0
    right: Count = 0
    no_change: Count = 0
    majority: Count = 0
    time: Seconds = 0.0  # When the last of them came.

    def add(self, other: "Tally") -> None:
        self.labels += other.labels
        self.right += other.right
        self.no_change += other.no_change
        self.majority += other.majority
        self.time = other.time

    def shares(self) -> dict[str, float | None]:
        return {
            "accuracy": _share(self.right, self.labels),
            "no_change": _share(self.no_change, self.labels),
            "majority": _share(self.majority, self.labels),
        }


class Round(Struct):
    """A run of consecutive labels."""

    tally: Tally = field(default_factory=Tally)
    confusion: Annotated[Confusion, Meta(max_length=CLASSES_MAX + ROUND_LABELS)] = {}
    delay_s: Seconds = 0.0  # The median wait for a label.

    def add(self, other: "Round") -> None:
        self.tally.add(other.tally)
        for label, answers in other.confusion.items():
            ours = self.confusion.setdefault(label, {})
            for answer, count in answers.items():
                ours[answer] = ours.get(answer, 0) + count

    def recall(self) -> dict[str, float | None]:
        return {
            label: _share(answers.get(label, 0), sum(answers.values()))
            for label, answers in sorted(self.confusion.items())
        }


class Scoreboard(Struct):
    """Labels are scored in rounds, so that little is done for each one."""

    total: Round = field(default_factory=Round)
    recent: Annotated[list[Round], Meta(max_length=RECENT_ROUNDS)] = []
    streaks: Annotated[dict[str, Streak], Meta(max_length=SOURCES_MAX)] = {}
    commonest: str | None = None
    # The open round:
    pairs: Annotated[list[tuple[str, str]], Meta(max_length=ROUND_LABELS - 1)] = []
    delays_s: Annotated[list[Seconds], Meta(max_length=ROUND_LABELS - 1)] = []
    repeats: Count = 0

    def score(self, lessons: list[Lesson], arrivals: list[float]) -> list[Tally]:
        """Count `lessons`, and return the tallies of the rounds that they complete."""
        completed = []
        pairs, delays_s, streaks = self.pairs, self.delays_s, self.streaks
        for at, lesson in enumerate(lessons):
            row, label, arrival = lesson.row, lesson.label, arrivals[at]
            if row.predicted is None:  # As in `eval`: it is from before the first label.
                continue
            pairs.append((label, row.predicted))
            delays_s.append(arrival - row.arrived)
            if streak := streaks.get(row.source):
                self.repeats += streak.add(lesson, arrival)
            elif len(streaks) < SOURCES_MAX:
                streaks[row.source] = Streak([(arrival, label)], row.time, row.time)
            if len(pairs) == ROUND_LABELS:
                completed.append(self._close_round(arrival))
        return completed

    def _close_round(self, now: float) -> Tally:
        closed = self._open_round()
        closed.tally.time = now
        self.total.add(closed)
        self.recent = [*self.recent[1 - RECENT_ROUNDS :], closed]
        # Only a class that has just gained can have taken the lead.
        rivals = filter(None, (self.commonest, *closed.confusion))
        self.commonest = max(rivals, key=lambda c: sum(self.total.confusion.get(c, {}).values()))
        self.pairs.clear()
        self.delays_s.clear()
        self.repeats = 0
        return closed.tally

    def _open_round(self) -> Round:
        tally = Tally(labels=len(self.pairs), no_change=self.repeats)
        confusion: Confusion = {}
        known = self.total.confusion
        full = len(known) >= CLASSES_MAX
        for (label, answer), count in Counter(self.pairs).items():
            tally.right += count * (label == answer)
            tally.majority += count * (label == (self.commonest or self.pairs[0][0]))
            if full:
                label = label if label in known else OTHER_CLASSES
                answer = answer if answer in known else OTHER_CLASSES
            answers = confusion.setdefault(label, {})
            answers[answer] = answers.get(answer, 0) + count
        return Round(tally, confusion, max(0.0, median_high(self.delays_s or [0.0])))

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
            "accuracy": total.tally.shares()["accuracy"],
            "labels_scored": total.tally.labels,
            "recall": total.recall(),
            "recent": {
                "labels": recent.tally.labels,
                **recent.tally.shares(),
                "recall": recent.recall(),
            },
            "label_delay_s": median_high(delays_s) if recent.tally.labels else None,
        }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
