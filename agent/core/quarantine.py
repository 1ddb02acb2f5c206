"""Messages on which the agent has failed. The broker would send them again after each restart."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from redpso.agent.inputs import Message
from redpso.state.checkpoints import write_atomically
from redpso.state.errors import StateError
from redpso.state.receipts import checksum_of

KEPT = 100


class Quarantine:
    def __init__(self, state_dir: Path) -> None:
        self._file = state_dir / "quarantine"
        self._checksums = self._file.read_bytes().split() if self._file.exists() else []

    def holds(self, message: Message) -> bool:
        return _checksum(message) in self._checksums

    @contextmanager
    def watching(self, message: Message) -> Iterator[None]:
        """Blame `message` for an error that is not the machine's, and let that error pass."""
        try:
            yield
        except OSError, MemoryError, StateError:
            raise
        except Exception:
            checksums = [*self._checksums, _checksum(message)][-KEPT:]
            with suppress(OSError):
                write_atomically(self._file, b"\n".join(checksums))
            raise


def _checksum(message: Message) -> bytes:
    return b"%08x" % checksum_of(message.topic, message.payload)
