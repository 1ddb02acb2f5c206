"""What the monitor's saved state is made of. The limits are checked when it is restored."""

from time import gmtime, strftime
from typing import Annotated

from msgspec import Meta

SOURCES_MAX = 20_000

Count = Annotated[int, Meta(ge=0, le=2**53)]
Share = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(ge=-5e10, le=2e11)]  # A duration, or a time since the epoch.


def iso(time: float) -> str:
    return strftime("%Y-%m-%dT%H:%M:%SZ", gmtime(time))
