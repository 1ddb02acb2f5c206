"""What the agent says."""

from datetime import datetime
from typing import Any

from msgspec import Struct


class Prediction(Struct, omit_defaults=True, gc=False):
    """The answer to one row, as it is published."""

    id: str
    source: str
    time: datetime
    label: str | None
    confidence: float | None
    probabilities: dict[str, float]
    novelty: float
    mode: str
    reason: str | None = None  # Why there is no label.
    novel_fields: list[str] | None = None


class Notice(Struct):
    """Anything else that is said about a source: an alarm, a drift, a request for a label."""

    kind: str  # The last level of its topic.
    source: str | None  # None: it concerns the whole agent.
    # Empty: the source is gone, with all that the broker retains of it.
    body: dict[str, Any] | Prediction
    retain: bool = False
