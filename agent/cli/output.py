"""What the admin commands share: reaching the agent, and printing the answer."""

from pathlib import Path
from typing import Any

from msgspec import json

from redpso.agent.text import printable
lazy from redpso.agent.config import load_config
lazy from redpso.agent.control.session import session


def call(
    config: Path | None, command: str, *, as_stored: bool = False, **arguments: object
) -> dict[str, Any]:
    with session(load_config(config), as_stored=as_stored) as agent:
        return agent.call(command, **arguments)


def show_json(result: object) -> None:
    print(json.encode(result).decode(), flush=True)


def show(result: object, text: str, as_json: bool) -> None:
    if as_json:
        show_json(result)
    else:
        print("\n".join(map(printable, text.split("\n"))))
