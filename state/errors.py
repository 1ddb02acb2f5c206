"""What can be wrong with stored state."""


class StateError(Exception):
    """The state cannot be used. Its text is one line that names the cause."""


class DamagedError(StateError):
    """A file is cut short, altered, or not one of ours."""


class TooNewError(StateError):
    """A file was written by a later version. It is left untouched."""

    def __init__(self, name: object, version: int, known: int) -> None:
        super().__init__(
            f"{name} has format version {version}, but this redpso knows only up to {known}; "
            "upgrade redpso"
        )


class InUseError(StateError):
    """Another agent holds the state directory."""
