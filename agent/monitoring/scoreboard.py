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

    def add(self, other: Tally) -> None:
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

    def add(self, other: Round) -> None:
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
        pairs, delays_s, streaks, repeats = self.pairs, self.delays_s, self.streaks, self.repeats
        for lesson, arrival in zip(lessons, arrivals, strict=True):
            row = lesson.row
            if row.predicted is None:  # As in `eval`: it is from before the first label.
                continue
            pairs.append((lesson.label, row.predicted))
            delays_s.append(arrival - row.arrived)
            if (streak := streaks.get(row.source)) is None:
                if len(streaks) < SOURCES_MAX:
                    streaks[row.source] = Streak([(arrival, lesson.label)], row.time, row.time)
            elif streak.add(lesson, arrival):
                repeats += 1
            if len(pairs) == ROUND_LABELS:
                self.repeats, repeats = repeats, 0
                completed.append(self._close_round(arrival))
        self.repeats = repeats
        return completed

    def _close_round(self, now: float) -> Tally:
        closed = self._open_round()
        closed.tally.time = now
        self.total.add(closed)
        self.recent.append(closed)
        del self.recent[:-RECENT_ROUNDS]
        totals = self.total.confusion
        most = sum(totals.get(self.commonest or "", {}).values())
        for label in closed.confusion:  # Only a class that has just gained can take the lead.
            if (count := sum(totals[label].values())) > most:
                self.commonest, most = label, count
        self.pairs.clear()
        self.delays_s.clear()
        return closed.tally

    def _open_round(self) -> Round:
        confusion: Confusion = {}
        known, right, majority = self.total.confusion, 0, 0
        full = len(known) >= CLASSES_MAX
        for (label, answer), count in Counter(self.pairs).items():
            right += count if label == answer else 0
            majority += count if label == (self.commonest or self.pairs[0][0]) else 0
            if full:
                label = label if label in known else OTHER_CLASSES
                answer = answer if answer in known else OTHER_CLASSES
            answers = confusion.setdefault(label, {})
            answers[answer] = answers.get(answer, 0) + count
        tally = Tally(len(self.pairs), right, self.repeats, majority)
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
