"""In a journal record, packed fields leave out their names if the ones before had the same."""

from collections.abc import Sequence

from redpso.agent.core.events import Arrived, Cited, Event, Taught
from redpso.sensors.records import Reading
from redpso.state.records import WaitingRow

Names = tuple[str, ...]


def abridge(events: list[Event | Cited], names: Names) -> Names:
    """Change `events`, which are spent, in place. Take and return the last names written."""
    for event in events:
        for holder in _holders(event):
            if type(fields := holder.fields) is tuple:
                if fields[0] is names or fields[0] == names:
                    holder.fields = (), fields[1]
                names = fields[0]
    return names


def complete(events: list[Event | Cited]) -> None:
    """Undo that, for all the events of one record."""
    names: Names = ()
    for event in events:
        for holder in _holders(event):
            if isinstance(fields := holder.fields, tuple):
                names = fields[0] or names
                holder.fields = names, fields[1]


def _holders(event: Event | Cited) -> Sequence[Reading | WaitingRow]:
    if type(event) is Taught:
        return [lesson.row for lesson in event.lessons]
    return event.readings if type(event) is Arrived else ()
