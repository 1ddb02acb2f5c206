"""Finds the tags that tell a machine's sensors apart, whatever they are called.

They do if the machine sends one field under two of their values at once, or in turns. A site
stays the same, a batch number never comes back, and a mode stays for long.
"""

from collections.abc import Iterable

from msgspec import Struct

Tags = dict[str, str]
Key = tuple[str, str, tuple[tuple[str, str], ...]]  # A machine, a name, and the tags of its part.

_LONGEST_TURN = 16  # Points.
_MOST_TURNS = 64
_MOST_CHARACTERS = 4_000_000  # Over all series. Beyond it, turns are watched afresh.


class _Turn(Struct, gc=False):
    """Consecutive points with the same tags."""

    tags: Tags
    fields: frozenset[object]
    began: object
    ended: object
    points: int = 1


class _Series(Struct, gc=False):
    """What one machine has sent under one name."""

    turns: list[_Turn] = []  # The last of each set of tags, newest last.
    telling: set[str] = set()


class Turns:
    def __init__(self) -> None:
        self._series: dict[Key, _Series] = {}
        self._characters = 0
        self.discoveries = 0

    def findings(self) -> list[tuple[Key, set[str]]]:
        return [(key, series.telling) for key, series in self._series.items() if series.telling]

    def restore(self, findings: list[tuple[Key, set[str]]]) -> None:
        self._series = {key: _Series([], telling) for key, telling in findings}
        self._characters = len(repr(self._series))

    def watch(self, key: Key, tags: Tags, fields: Iterable[object], time: object) -> set[str]:
        """Return the telling tags of the series `key`. Later points add to the same set."""
        if self._characters > _MOST_CHARACTERS:
            self._forget()
        series = self._series.get(key) or self._series.setdefault(key, _Series())
        turns, telling = series.turns, series.telling
        if turns and (last := turns[-1]).tags == tags:
            last.ended, last.points = time, last.points + 1
            if last.points > _LONGEST_TURN:
                del turns[:-1]
            return telling
        earlier = None
        for at, turn in enumerate(turns):
            if turn.tags == tags:
                earlier = at
            elif earlier is not None or time in (turn.began, turn.ended):
                differing = {name for name, _ in tags.items() ^ turn.tags.items()}
                if telling.isdisjoint(differing) and not turn.fields.isdisjoint(fields):
                    telling |= differing
                    self.discoveries += 1
        if earlier is None:
            turns.append(_Turn(tags, frozenset(fields), time, time))
            self._characters += len(repr((key, turns[-1])))
            del turns[:-_MOST_TURNS]
        else:
            turns.append(_Turn(tags, turns.pop(earlier).fields, time, time))
        return telling

    def _forget(self) -> None:
        """Drop the turns, and keep what they have shown if that leaves room."""
        self.restore(self.findings())
        if self._characters > _MOST_CHARACTERS / 2:
            self.restore([])
