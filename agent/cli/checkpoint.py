"""`redpso checkpoint`. Each command works on a running agent or a stopped one."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from redpso.agent.cli.options import AsJson, ConfigPath
from redpso.agent.cli.output import call, show
from redpso.agent.errors import UserError
from redpso.state.errors import StateError
lazy from redpso.agent.config import load_config
lazy from redpso.agent.control.client import REQUEST_BYTES_MAX
lazy from redpso.state.checkpoint_file import Summary, unpack_summary
lazy from redpso.state.checkpoints import Checkpoints, write_atomically

app: typer.Typer = typer.Typer(help="Save, list, roll back and move models.", no_args_is_help=True)
Seq = Annotated[int, typer.Argument(metavar="SEQ", help="Its number in `checkpoint list`.")]


@app.command()
def save(config: ConfigPath = None, as_json: AsJson = False) -> None:
    """Write a checkpoint now."""
    result = call(config, "save")
    show(result, f"Saved checkpoint {result['seq']}.", as_json)


@app.command("list")
def list_all(config: ConfigPath = None, as_json: AsJson = False) -> None:
    """List the checkpoints, oldest first."""
    checkpoints = _checkpoints(config)
    entries, lines = [], [f"{'SEQ':>6}  {'CREATED':20}  {'LEARNED':>11}  {'ACCURACY':>8}  REASON"]
    for seq, found in checkpoints.survey():
        if isinstance(found, Exception):
            entries.append({"seq": seq, "sound": False, "problem": str(found)})
            lines.append(f"{seq:6}  {found}")
            continue
        entry = _describe(checkpoints, found)
        accuracy = "-" if found.accuracy is None else f"{found.accuracy:.1%}"
        entries.append(entry)
        figures = f"{found.labels_learned:11,}  {accuracy:>8}"
        lines.append(f"{seq:6}  {entry['created']}  {figures}  {found.reason}")
    show(entries, "\n".join(lines) if entries else "There is no checkpoint yet.", as_json)


@app.command()
def inspect(seq: Seq, config: ConfigPath = None, as_json: AsJson = False) -> None:
    """Verify one checkpoint and say what it holds."""
    checkpoints = _checkpoints(config)
    entry = _describe(checkpoints, checkpoints.load(seq)[0])
    show(entry, "\n".join(f"{key:15} {value}" for key, value in entry.items()), as_json)


@app.command()
def restore(seq: Seq, config: ConfigPath = None, as_json: AsJson = False) -> None:
    """Roll the model back. Totals, windows and waiting rows stay as they are."""
    _checkpoints(config).load(seq)  # A wrong number is refused before any kernel is loaded.
    _show_replaced(call(config, "restore", seq=seq), as_json)


@app.command()
def export(
    file: Annotated[Path, typer.Argument(help="Where to write the model.")],
    config: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Write the model to a file, for another gateway."""
    if file.is_dir():
        raise UserError(f"{file} is a folder; name a file")
    try:
        if os.path.isfile(file) and file.stat().st_size:  # noqa: PTH113 - it never raises
            _read_model(file)
    except UserError, StateError:
        raise UserError(f"{file} exists, and is no export; name another file") from None
    data = call(config, "export", as_stored=True)["data"]
    try:
        write_atomically(file.absolute(), data)
    except OSError as error:
        raise UserError(f"cannot write {file}: {error.strerror}") from error
    show({"file": str(file), "bytes": len(data)}, f"Wrote the model to {file}.", as_json)


@app.command("import")
def import_model(
    file: Annotated[Path, typer.Argument(help="An export, or another agent's checkpoint.")],
    config: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Replace the model with one from a file, which is checked first."""
    _show_replaced(call(config, "import", data=_read_model(file), name=file.name), as_json)


def _read_model(file: Path) -> bytes:
    limit = REQUEST_BYTES_MAX // 2
    try:
        with file.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}") from error
    if len(data) > limit:
        raise UserError(f"{file} is over {limit >> 20} MB, which no model is")
    unpack_summary(data, file)
    return data


def _checkpoints(config: Path | None) -> Checkpoints:
    return Checkpoints(Path(load_config(config).state_dir))


def _describe(checkpoints: Checkpoints, summary: Summary) -> dict[str, Any]:
    path = checkpoints.path(summary.seq)
    created = f"{datetime.fromtimestamp(summary.created, UTC):%Y-%m-%dT%H:%M:%SZ}"
    entry = msgspec.structs.asdict(summary)
    del entry["position"]
    return {
        **entry,
        "created": created,
        "sound": True,
        "file": str(path),
        "bytes": path.stat().st_size,
    }


def _show_replaced(result: dict[str, Any], as_json: bool) -> None:
    text = (
        f"The model is now a {result['variant']} that has learned {result['labels_learned']:,} "
        f"rows. To undo this: redpso checkpoint restore {result['undo_seq']}"
    )
    show(result, text, as_json)
