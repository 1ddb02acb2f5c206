"""The past, as the report shows it. Curves lose detail as they grow; events keep the newest."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from redpso.agent.monitoring.records import Count, Seconds
from redpso.agent.monitoring.scoreboard import Tally
from redpso.model.monitoring.drift import ROUND_LABELS

POINTS_MAX = 240
EVENTS_MAX = 200  # In each log.

# The three streams of a batch each write their own log, so that its cuts change no order.
Log = Literal["alarms", "input_drifts", "error_drifts", "marks"]


class Event(Struct):
    time: Seconds
    kind: str
    source: str | None
    text: str


class Sizes(Struct):
    block: Count
    trees: list[Count]  # In each layer.


class History(Struct):
    accuracy: Annotated[list[Tally], Meta(max_length=POINTS_MAX)] = []
    labels_per_point: Annotated[int, Meta(ge=1)] = 2 * ROUND_LABELS
    sizes: Annotated[list[Sizes], Meta(max_length=POINTS_MAX)] = []
    blocks: Count = 0
    blocks_per_point: Annotated[int, Meta(ge=1)] = 1
    logs: dict[Log, Annotated[list[Event], Meta(max_length=EVENTS_MAX)]] = {}
    totals: dict[str, Count] = {}  # Events of each kind, also those no longer kept.

    def add_round(self, tally: Tally) -> None:
        points = self.accuracy
        if points and points[-1].labels < self.labels_per_point:
            points[-1].add(tally)
            return
        if len(points) == POINTS_MAX:
            for first, second in zip(points[::2], points[1::2], strict=True):
                first.add(second)
            del points[1::2]
            self.labels_per_point *= 2
        points.append(replace(tally))

    def add_block(self, trees: list[int]) -> None:
        if self.blocks % self.blocks_per_point == 0:
            if len(self.sizes) == POINTS_MAX:
                del self.sizes[1::2]
                self.blocks_per_point *= 2
            self.sizes.append(Sizes(self.blocks + 1, trees))
        self.blocks += 1

    def add_event(self, log: Log, event: Event) -> None:
        events = self.logs.setdefault(log, [])
        events.append(event)
        del events[:-EVENTS_MAX]
        self.totals[event.kind] = self.totals.get(event.kind, 0) + 1

    def events(self, *logs: Log) -> list[Event]:
        """Return the events of `logs`, oldest first."""
        events = (event for log in logs for event in self.logs.get(log, ()))
        return sorted(events, key=lambda event: event.time)

    def curve(self) -> list[dict[str, Any]]:
        return [{"time": p.time, "labels": p.labels, **p.shares()} for p in self.accuracy]
