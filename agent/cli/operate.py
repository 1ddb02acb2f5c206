"""Commands that run an agent or steer it."""

import time
from typing import Annotated, Any

import typer

from redpso.agent.cli.options import AsJson, ConfigPath
from redpso.agent.cli.output import call, show
from redpso.agent.errors import UserError
lazy from redpso.agent.config import find_config, load_config
lazy from redpso.agent.runtime import daemon
lazy from redpso.sensors.labels import class_of
lazy from redpso.sensors.times import format_time, parse_range

learning: typer.Typer = typer.Typer(
    help="Pause or resume learning. Predictions go on.", no_args_is_help=True
)
novelty: typer.Typer = typer.Typer(help="Manage what counts as normal.", no_args_is_help=True)


def run(config: ConfigPath = None) -> None:
    """Run the agent in the foreground."""
    daemon.run(find_config(config).absolute())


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
