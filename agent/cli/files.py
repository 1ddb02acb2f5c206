"""What `eval`, `train`, `replay` and `demo` share: how to read a file, and progress bars."""

import codecs
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress

from redpso.agent.errors import UserError
from redpso.model.variants import CLASSES_MAX
lazy from redpso.agent.config import Config
lazy from redpso.agent.replay.history import usual_choices
lazy from redpso.sensors.files import Choices, FileError, Table, read_table

LOADING = "Loading the kernels (the first run compiles them, which takes a while)"
SOURCE_LENGTH_MAX = 256


def _column(name: str, text: str) -> Any:
    return typer.Option(name, metavar="COLUMN", help=text)


File = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, TSV, JSON Lines or ARFF, plain or gzipped.")
]
Label = Annotated[str | None, _column("--label", "The column of classes. Default: the last.")]
ExactLabels = Annotated[
    bool | None,
    typer.Option(
        "--exact-labels/--tidy-labels",
        help="Whether a and A are two classes, and NA, None and - are classes. Default: as the "
        "file shows.",
    ),
]
SourceColumn = Annotated[str | None, _column("--source-column", "Names each row's machine.")]
Source = Annotated[str | None, typer.Option(help="The machine that all the rows are from.")]
Time = Annotated[str | None, _column("--time", "The column of times. Default: the first found.")]
TimeFormat = Annotated[
    str | None,
    typer.Option(help="A strptime pattern for the times, or seconds, milliseconds or days."),
]
Ignore = Annotated[
    list[str] | None, _column("--ignore", "Leave out columns: repeat it, or use commas or *.")
]
Keep = Annotated[
    list[str] | None, _column("--keep", "Use a column that looks like a time or an identifier.")
]
Decimal = Annotated[
    str | None, typer.Option(metavar="[.|,]", help="The decimal mark. Default: as the file shows.")
]
Encoding = Annotated[str, typer.Option(help="The file's encoding, such as cp1252 or utf-16.")]
Delay = Annotated[int, typer.Option(min=0, help="Labels come this many rows late.")]


def read_file(
    path: Path,
    *,
    ignore: list[str] | None = None,
    keep: list[str] | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    **choices: Any,
) -> Table:
    """Read a table, and say on standard error what was made of it."""
    if decimal not in (None, ".", ","):
        raise UserError(f"--decimal is {decimal!r}; give . or ,")
    try:
        "".encode(encoding)
    except LookupError:
        raise UserError(f"--encoding {encoding!r} is unknown; try cp1252 or utf-16") from None
    encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    chosen = Choices(
        ignore=ignore or (), keep=keep or (), decimal_mark=decimal, encoding=encoding, **choices
    )
    try:
        with progress_bars() as bars:
            bars.add_task("Reading", total=None)
            table = read_table(path, chosen)
    except FileError as error:
        raise UserError(str(error)) from None
    if not table.labels.categories:
        raise UserError(f"column {table.labels.name!r} holds no labels; name another with --label")
    return table


def read_for(
    config: Config, path: Path, source: str | None, *, source_column: str | None, **choices: Any
) -> Table:
    """Read history for the agent that `config` describes, oldest row first."""
    if source is not None and source_column is not None:
        raise UserError("--source and --source-column both name the machine; give one")
    if source is not None and not 0 < len(source) <= SOURCE_LENGTH_MAX:
        raise UserError(f"--source needs 1 to {SOURCE_LENGTH_MAX} characters")
    usual = usual_choices(config)
    return read_file(path, source=source_column, **choices, **usual).oldest_first()


def check_classes(column: str, classes: Collection[object]) -> None:
    if len(classes) > CLASSES_MAX:
        raise UserError(
            f"column {column!r} has {len(classes):,} different values, which is over "
            f"{CLASSES_MAX} classes; name the column of classes with --label"
        )


def tell(*notes: str) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def progress_bars() -> Progress:
    """Return bars that show on a terminal only, and leave nothing behind."""
    console = Console(stderr=True)
    return Progress(
        console=console, transient=True, disable=not console.is_terminal, refresh_per_second=4
    )
