"""Warnings for the status: what the monitor sees that a person should mend."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from redpso.agent.monitoring.alarms import Alarms
from redpso.agent.monitoring.scoreboard import Scoreboard
from redpso.agent.monitoring.wording import listed
from redpso.sensors.values import class_key

JUDGED_LABELS_MIN = 1_000
BEHIND_MIN = 0.05


def about_labels(scoreboard: Scoreboard, recent: dict[str, Any]) -> Iterator[str]:
    stuck = sorted(source for source, streak in scoreboard.streaks.items() if streak.looks_stuck())
    if stuck:
        streak = scoreboard.streaks[stuck[0]]
        yield (
            f"the labels of {listed(stuck)} may be stuck: {streak.label!r} has held for "
            f"{(streak.end - streak.start) / 3_600:.0f} hours, far longer than ever before; if "
            "so, run `redpso learning pause` and restore a checkpoint from before it"
        )
    judged = recent["labels"] >= JUDGED_LABELS_MIN
    if judged and recent["accuracy"] < recent["majority"] - BEHIND_MIN:
        yield (
            f"recent accuracy is {recent['accuracy']:.0%}; always answering the commonest class "
            f"would give {recent['majority']:.0%}"
        )


def about_alarms(alarms: Alarms, labels: list[str]) -> Iterator[str]:
    if old := sorted(source for source, watch in alarms.watches.items() if watch.lags()):
        yield (
            f"the rows of {listed(old)} keep being over an hour old on arrival, so they raise "
            "no alarm; check the clocks and `timezone`"
        )
    learned = {class_key(label): label for label in labels}
    others = [key for key in learned if key not in alarms.classes]
    for key, chosen in alarms.classes.items():
        if key in learned:
            continue
        for near in get_close_matches(key, others, n=1, cutoff=0.85):
            yield f"monitor.alarms.classes has {chosen!r}, but labels say {learned[near]!r}"
    if alarms.unwatched:
        yield f"{alarms.unwatched:,} rows came from more sources than alarms can watch"
