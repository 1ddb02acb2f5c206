"""`redpso status`. It runs without typer, unless that asks for its annotations."""

import time
from typing import Annotated, Any

lazy import typer
lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.text import Text

from redpso.agent.cli.output import show_json
from redpso.agent.errors import NotRunningError, UserError
lazy from redpso.agent.cli.options import AsJson, ConfigPath
lazy from redpso.agent.config import load_config, state_dir_despite_errors
lazy from redpso.agent.control.client import ask
lazy from redpso.agent.monitoring.view import render


def status(
    config: ConfigPath = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep the view up to date.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show how the agent is doing. Exits with 3 if it is not running."""
    state_dir, current = _first_status(config)
    if as_json:
        show_json(current)
        while watch:
            time.sleep(1)
            show_json(ask(state_dir, "status"))
        return
    if not watch:
        Console(emoji=False).print(render(current))
        return
    with Live(render(current), auto_refresh=False) as live:
        while True:
            time.sleep(1)
            try:
                live.update(render(ask(state_dir, "status")), refresh=True)
            except NotRunningError as error:
                live.update(Text(str(error)), refresh=True)


def _first_status(config: ConfigPath) -> tuple[str, dict[str, Any]]:
    try:
        state_dir = load_config(config).state_dir
    except UserError as mistake:  # A running agent goes on under its old config.
        try:
            current = ask(state_dir := state_dir_despite_errors(config), "status")
        except UserError, NotRunningError:
            raise mistake from None
        current["warnings"].insert(0, f"the agent would not start again: {mistake}")
        return state_dir, current
    return state_dir, ask(state_dir, "status")
