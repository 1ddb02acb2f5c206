"""One agent per state directory."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from redpso.state.errors import InUseError, StateError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create `folder` and hold it. The kernel lets go when the process dies."""
    try:
        folder.mkdir(mode=0o750, parents=True, exist_ok=True)
        handle = os.open(folder / "lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o640)
    except OSError as error:
        raise StateError(f"cannot use the state directory {folder}: {error.strerror}") from error
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUseError(f"another agent is using the state directory {folder}") from None
        yield
    finally:
        os.close(handle)
