"""Warnings about the input, kept for the status."""

_SHOWN_S = 3600.0


class Notes:
    """The latest warning of each kind. Kinds are named by the code, so there are few."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, str]] = {}

    def add(self, kind: str, text: str, now: float) -> None:
        self._latest[kind] = (now, text)

    def recent(self, now: float) -> list[str]:
        return [text for time, text in self._latest.values() if abs(now - time) < _SHOWN_S]
