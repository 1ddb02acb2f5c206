"""The `redpso` command."""

import atexit
import gc
import io
import os
import sys
from pathlib import Path

lazy import typer

from redpso.agent.errors import NotRunningError, UserError
from redpso.agent.text import printable
from redpso.state.errors import StateError
lazy from redpso.agent.cli.commands import app
lazy from redpso.agent.cli.status import status
lazy from redpso.agent.runtime import daemon

CONFIG_VARIABLE = "REDPSO_CONFIG"


def main() -> None:
    # A short command spends its time on imports, and on collecting their objects at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(sys.argv[1:])
    except (UserError, StateError) as error:
        _fail(f"redpso: {printable(str(error))}", 3 if isinstance(error, NotRunningError) else 2)
    except UnicodeEncodeError:  # Its text would quote the password.
        _fail("redpso: an argument or a password is not UTF-8", 2)
    except typer.TyperException as error:
        message = error.format_message()
        _fail(message if message.startswith("Usage:") else f"redpso: {printable(message)}", 2)


def _dispatch(arguments: list[str]) -> None:
    """The service and a health check skip typer, which loads pydantic: 9 MB, and half the time."""
    match arguments:
        case ["run", "--config", path]:
            daemon.run(Path(path).absolute())
        case ["status"] | ["status", "--json"]:
            named = os.environ.get(CONFIG_VARIABLE)
            status(Path(named) if named else None, as_json="--json" in arguments)
        case ["status", "--config", path] | ["status", "--config", path, "--json"]:
            status(Path(path), as_json=len(arguments) == 4)
        case ["status", "--json", "--config", path]:
            status(Path(path), as_json=True)
        case _:
            sys.exit(app(standalone_mode=False))


def _fail(message: str, code: int) -> None:
    print(message, file=sys.stderr)
    sys.exit(code)
