"""The `redpso` command. Each command imports its heavy parts when it runs."""

import atexit
import gc
import io
import sys
from pathlib import Path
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
from redpso.agent.cli.train import train
from redpso.agent.errors import NotRunningError, UserError
from redpso.agent.text import printable
from redpso.state.errors import StateError

app = typer.Typer(
    help="Classify MQTT sensor streams, and learn from labels that come later.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, init, inspect, operate.run, operate.status, report, operate.label, train):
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


def main() -> None:
    # A short command spends its time on imports, and on collecting their objects at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        match sys.argv[1:]:
            case ["run", "--config", path]:  # To read it, typer would load 9 MB that stay for good.
                operate.run(Path(path))
            case _:
                sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
        _fail(message if message.startswith("Usage:") else f"redpso: {printable(message)}", 2)
    except UnicodeEncodeError:  # Its text would quote the password.
        _fail("redpso: an argument or a password is not UTF-8", 2)
    except (UserError, StateError) as error:
        _fail(f"redpso: {printable(str(error))}", 3 if isinstance(error, NotRunningError) else 2)


def _fail(message: str, code: int) -> None:
    print(message, file=sys.stderr)
    sys.exit(code)
