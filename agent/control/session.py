"""Runs a command on an agent: through its socket if it is running, or else on its state."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from msgspec import msgpack

from redpso.agent.config import Config
from redpso.agent.control.client import ask
from redpso.agent.errors import NotRunningError
lazy from redpso.agent.core.commands import execute
lazy from redpso.agent.core.engine import Engine, open_engine


class Session:
    def __init__(self, config: Config, engine: Engine | None) -> None:
        self._config, self._engine = config, engine

    def call(self, command: str, **arguments: object) -> dict[str, Any]:
        if self._engine is None:
            return ask(self._config.state_dir, command, **arguments)
        request = msgpack.decode(msgpack.encode({"command": command, **arguments}))
        return execute(self._engine, request).body()


@contextmanager
def session(config: Config, *, as_stored: bool = False) -> Iterator[Session]:
    """A command that only looks wants a stopped agent `as_stored`, whatever was edited since."""
    with ExitStack() as stack:
        engine = None
        if not _is_running(config):
            stack.callback(_return_to_owner, Path(config.state_dir))
            opening = open_engine(config, publishes=config.mqtt is not None, as_stored=as_stored)
            engine = stack.enter_context(opening)
        yield Session(config, engine)


def _is_running(config: Config) -> bool:
    try:
        ask(config.state_dir, "status")
    except NotRunningError:
        return False
    return True


def _return_to_owner(state_dir: Path) -> None:
    """What root wrote for a stopped service must stay writable by that service."""
    if os.geteuid() == 0 and state_dir.is_dir() and (owner := state_dir.stat()).st_uid != 0:
        for _, folders, files, parent in os.fwalk(state_dir):
            for name in folders + files:
                os.chown(name, owner.st_uid, owner.st_gid, dir_fd=parent, follow_symlinks=False)
