"""All commands, for typer. Each imports its heavy parts when it runs."""

from typing import Annotated
lazy from importlib.metadata import version

import typer

from redpso.agent.cli import checkpoint, operate
from redpso.agent.cli.demo import demo
from redpso.agent.cli.eval import evaluate
from redpso.agent.cli.init import init
from redpso.agent.cli.inspect import inspect
from redpso.agent.cli.replay import replay
from redpso.agent.cli.report import report
from redpso.agent.cli.status import status
from redpso.agent.cli.train import train

app = typer.Typer(
    help="Classify MQTT sensor streams, and learn from labels that come later.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, init, inspect, operate.run, status, report, operate.label, train):
    app.command()(command)
app.command()(replay)
app.command("eval")(evaluate)
app.command()(operate.mode)
app.command()(operate.forget)
app.add_typer(checkpoint.app, name="checkpoint")
app.add_typer(operate.learning, name="learning")
app.add_typer(operate.novelty, name="novelty")


def _print_version(asked: bool) -> None:
    if asked:
        print(version("redpso"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass
