"""The folder of checkpoints: writing them atomically, and choosing which to keep."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from redpso.state import checkpoint_file
from redpso.state.checkpoint_file import Summary
from redpso.state.errors import DamagedError, StateError

GENERATIONS = 4  # The newest, for recovery. The journal reaches back to the oldest of them.
DAYS_KEPT = 14  # The first of each day, to roll back to.
REQUESTED_KEPT = 10  # Of those that an operator saved, and as many from before a change of model.
SAVED = "saved"


def write_atomically(path: Path, data: bytes) -> None:
    """After a power cut, `path` is whole or as it was."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class Checkpoints:
    """Checkpoints are ordered by their sequence number: a gateway's clock may step."""

    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir / "checkpoints"
        self._summaries: dict[int, Summary | DamagedError] = {}

    def path(self, seq: int) -> Path:
        return self.folder / f"{seq:08d}.msgpack"

    def seqs(self) -> list[int]:
        """Return the number of every file, sound or not, oldest first."""
        try:
            files = list(self.folder.iterdir())
        except FileNotFoundError:
            return []
        except OSError as error:
            raise StateError(f"cannot read {self.folder}: {error.strerror}") from error
        return sorted(int(f.stem) for f in files if f.suffix == ".msgpack" and f.stem.isdecimal())

    def survey(self) -> Iterator[tuple[int, Summary | DamagedError]]:
        for seq in self.seqs():
            if seq not in self._summaries:
                try:
                    found = checkpoint_file.unpack_summary(self._read(seq), f"checkpoint {seq}")
                    self._summaries[seq] = found
                except DamagedError as damage:
                    self._summaries[seq] = damage
            yield seq, self._summaries[seq]

    def load(self, seq: int) -> tuple[Summary, dict[str, Any]]:
        if seq not in self.seqs():
            raise StateError(f"there is no checkpoint {seq}; see `redpso checkpoint list`")
        return checkpoint_file.unpack(self._read(seq), f"checkpoint {seq}", own=True)

    def save(self, summary: Summary, state: dict[str, Any]) -> int:
        """Write one, delete those no longer needed, and return where the journal must reach."""
        self.folder.mkdir(mode=0o750, exist_ok=True)
        write_atomically(self.path(summary.seq), checkpoint_file.pack(summary, state))
        self._summaries[summary.seq] = summary
        sound = {seq: found for seq, found in self.survey() if isinstance(found, Summary)}
        generations = list(sound)[-GENERATIONS:]
        first_of_day = {sound[seq].created // 86400: seq for seq in reversed(sound)}
        requested = [seq for seq in sound if sound[seq].requested]
        kept = {
            *generations,
            *sorted(first_of_day.values())[-DAYS_KEPT:],
            *[seq for seq in requested if sound[seq].reason == SAVED][-REQUESTED_KEPT:],
            *[seq for seq in requested if sound[seq].reason != SAVED][-REQUESTED_KEPT:],
        }
        for seq in self.seqs():
            if seq not in kept and seq < generations[0]:
                self.path(seq).unlink()
                del self._summaries[seq]
        return self.journal_needed_from()

    def journal_needed_from(self) -> int:
        sound = [found for _, found in self.survey() if isinstance(found, Summary)]
        return sound[-GENERATIONS].position if len(sound) >= GENERATIONS else 0

    def _read(self, seq: int) -> bytes:
        try:
            return self.path(seq).read_bytes()
        except PermissionError as error:
            raise StateError(f"cannot read {self.path(seq)}: {error.strerror}") from error
        except OSError as error:
            raise DamagedError(f"checkpoint {seq} is unreadable: {error.strerror}") from error
