"""The `redpso` command. Each command imports its heavy parts when it runs."""

import sys

import typer

from redpso.agent.cli.eval import evaluate
from redpso.agent.errors import NotRunningError, UserError

app = typer.Typer(
    help="Classify MQTT sensor streams, and learn from labels that come later.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("eval")(evaluate)


@app.callback()
def _root() -> None:
    pass


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"redpso: {error}", file=sys.stderr)
        sys.exit(3 if isinstance(error, NotRunningError) else 2)
