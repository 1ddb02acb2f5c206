"""`redpso demo`: the whole system on a loopback broker of its own."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer
lazy from rich.console import Console
lazy from rich.live import Live

from redpso.agent.cli import files
from redpso.agent.cli.options import AsJson
from redpso.agent.errors import UserError
lazy from redpso.agent.demo import plant, view
lazy from redpso.agent.demo.show import Show, perform
lazy from redpso.model.learner import warm_up

DELAY_ROWS = 1_000
LINES = 24  # Of progress, where the output is no terminal.


def demo(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="A file to play. Default: a simulated plant."),
    ] = None,
    delay: Annotated[
        int | None,
        typer.Option(min=0, help="Labels come this many rows late. Default: up to 1,000."),
    ] = None,
    seconds: Annotated[int, typer.Option(min=1, help="How long to play, if the CPU allows.")] = 24,
    label: files.Label = None,
    exact_labels: files.ExactLabels = None,
    source_column: files.SourceColumn = None,
    ignore: files.Ignore = None,
    keep: files.Keep = None,
    decimal: files.Decimal = None,
    encoding: files.Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Start a broker, the agent and a publisher, and watch accuracy through a drift."""
    if find_spec("amqtt") is None:
        raise UserError("the demo needs the extra redpso[demo]; in a clone: pip install '.[demo]'")
    if file is None:
        title, table = "A simulated plant: four pumps, three kinds of fault.", plant.simulate(1)
    else:
        title = f"Playing {file.name!r}."
        table = files.read_file(
            file,
            label=label,
            exact_labels=exact_labels,
            source=source_column,
            ignore=ignore,
            keep=keep,
            decimal=decimal,
            encoding=encoding,
        )
        files.check_classes(table.labels.name, table.labels.categories or ())
        files.tell(*table.notes)
    show = Show(
        title, table, min(DELAY_ROWS, len(table) // 10) if delay is None else delay, seconds
    )
    if file is None:
        show.drift_row, show.drift = plant.DRIFT_ROW, plant.DRIFT
    files.tell(f"{files.LOADING}.")
    warm_up()
    if as_json:
        asyncio.run(perform(show, lambda: None))
        print(json.dumps(view.summary(show)))
    else:
        _watch(show)
        print(f"\n{view.summary_text(show)}")


def _watch(show: Show) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    is_live = console.is_terminal and not console.options.ascii_only
    lines_shown = -1

    def refresh() -> None:
        nonlocal lines_shown
        if lines_shown < 0:
            console.print(view.heading(show), soft_wrap=True)
        due = show.tally.answered * LINES // len(show.table)
        if is_live:
            live.update(view.screen(show, console.width), refresh=True)
        elif due > max(lines_shown, 0):
            console.print(view.progress_line(show), soft_wrap=True)
        lines_shown = due

    with Live(console=console, auto_refresh=False) as live:
        asyncio.run(perform(show, refresh))
