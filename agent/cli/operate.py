"""Commands that run an agent or steer it."""

import time
from typing import Annotated, Any

import typer
lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.text import Text

from redpso.agent.cli.options import AsJson, ConfigPath
from redpso.agent.cli.output import call, show, show_json
from redpso.agent.errors import NotRunningError, UserError
lazy from redpso.agent.config import find_config, load_config, state_dir_despite_errors
lazy from redpso.agent.control.client import ask
lazy from redpso.agent.monitoring.view import render
lazy from redpso.agent.runtime import daemon
lazy from redpso.sensors.labels import class_of
lazy from redpso.sensors.times import format_time, parse_range

learning = typer.Typer(help="Pause or resume learning. Predictions go on.", no_args_is_help=True)
novelty = typer.Typer(help="Manage what counts as normal.", no_args_is_help=True)


def run(config: ConfigPath = None) -> None:
    """Run the agent in the foreground."""
    daemon.run(find_config(config).absolute())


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
        Console().print(render(current))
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


def label(
    name: Annotated[str, typer.Argument(metavar="LABEL", help="The class of these rows.")],
    start: Annotated[str, typer.Option("--from", help="Inclusive, such as '2027-03-09 06:00'.")],
    end: Annotated[str, typer.Option("--to", help="Exclusive.")],
    source: Annotated[str, typer.Option(help="The machine.")] = "default",
    config: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Label the rows of one source in a range of time."""
    settings = load_config(config)
    try:
        first, last = parse_range(start, end, settings.zone, time.time())
        name = class_of(name, settings.labels)
    except ValueError as error:
        raise UserError(str(error)) from error
    result = call(config, "label", source=source, start=first, end=last, label=name)
    span = f"from {format_time(first)} to {format_time(last)}"
    text = f"Labelled {result['rows']:,} rows of {source} {span} as {name}."
    if result["thinned"]:
        text += " They are an even sample of the range."
    if result["overlaps_other_label"]:
        text += " Rows that already had a label keep it."
    elif not result["rows"]:
        text += " No unlabelled row is kept for that time; one that still comes gets the label."
    show(result, text, as_json)


def mode(
    choice: Annotated[str, typer.Argument(metavar="auto|red-pso|red2")],
    config: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Pin the mode, or leave it to the agent. This lasts until the config's mode changes."""
    if choice not in ("auto", "red-pso", "red2"):
        raise UserError(f"the mode is {choice!r}; use auto, red-pso or red2")
    show(call(config, "mode", choice=choice), f"The mode is {choice}.", as_json)


def forget(
    source: Annotated[str, typer.Argument(help="The machine.")],
    config: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Stop watching a source that was retired or renamed. What it taught stays."""
    text = f"{source} has no alarm any more. If it sends again, it is a new source."
    show(call(config, "forget", source=source), text, as_json)


@learning.command()
def pause(config: ConfigPath = None, as_json: AsJson = False) -> None:
    """Stop learning. Labels are kept on disk until it is resumed."""
    text = "Learning is paused. `resume` learns the labels kept meanwhile; `--discard` drops them."
    show(call(config, "learning", paused=True), text, as_json)


@learning.command()
def resume(
    discard: Annotated[bool, typer.Option("--discard", help="Drop the labels kept.")] = False,
    config: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Learn again, starting with the labels that were kept."""
    result: dict[str, Any] = call(config, "learning", paused=False, discard=discard)
    kept = f"{result['discarded']:,} dropped" if discard else f"{result['put_off']:,} to catch up"
    show(result, f"Learning goes on. Labels kept meanwhile: {kept}.", as_json)


@novelty.command()
def reset(
    source: Annotated[str | None, typer.Option(help="Default: every source.")] = None,
    config: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Learn afresh what is normal, as after a repair."""
    text = f"What is normal for {source or 'each source'} is learned afresh."
    show(call(config, "novelty", source=source), text, as_json)
