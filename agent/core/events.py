"""Everything that changes the pipeline. These are journalled: tags and field order are a format."""

from typing import Any

from msgspec import Struct

from redpso.agent.monitoring.settings import MonitorSettings
from redpso.sensors.records import Alike, Reading
from redpso.sensors.settings import LimitSettings, WindowSettings
from redpso.state.records import Lesson


class PipelineSettings(Struct, frozen=True, kw_only=True):
    """The part of the config on which results depend. It holds no secret."""

    variant: str
    seed: int
    timezone: str | None
    window: WindowSettings
    limits: LimitSettings
    monitor: MonitorSettings


class Timed(Struct, array_like=True, gc=False):
    now: float


class Arrived(Timed, tag=1):
    readings: list[Reading]
    history: bool = False  # From a file. It passes a window of its own, and not the live one.


class Taught(Timed, tag=2):
    lessons: list[Lesson]


class Ticked(Timed, tag=3):
    pass


class Connected(Timed, tag=4):
    listened_at: float = 0.0  # When input last flowed.


class Configured(Timed, tag=5):
    settings: PipelineSettings


class ModeSet(Timed, tag=6):
    mode: str
    cause: str


class ModelReplaced(Timed, tag=7):
    model: dict[str, Any]
    origin: str


class NoveltyReset(Timed, tag=8):
    source: str | None


class Marked(Timed, tag=9):
    """Something that an operator did, for the report."""

    kind: str
    text: str


class Repeated(Timed, tag=10):
    """These sources sent duplicates: no news, but no silence either."""

    sources: list[str]


class Forgotten(Timed, tag=11):
    source: str


class HistoryBegan(Timed, tag=12):
    """The rows of another file follow."""


class Cited(Timed, tag=13):
    """Stands for a `Taught` in the journal."""

    lessons: list[tuple[int, str, str, str]]  # A row's number, source and id, and its label.


class ArrivedAlike(Timed, tag=14):
    """Only for readings that pass the window as they are. A replay takes them one by one."""

    alike: Alike


Event = (
    Arrived
    | ArrivedAlike
    | Taught
    | Ticked
    | Connected
    | Configured
    | ModeSet
    | ModelReplaced
    | NoveltyReset
    | Marked
    | Repeated
    | Forgotten
    | HistoryBegan
)
