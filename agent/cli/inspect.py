"""`redpso inspect`: what the config makes of each message."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import tzinfo
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from redpso.agent.cli.options import AsJson, ConfigPath
from redpso.agent.errors import UserError
from redpso.agent.text import printable
lazy from redpso.agent.config import load_config
lazy from redpso.agent.mqtt.listening import listen
lazy from redpso.sensors.inspection import account_for
lazy from redpso.sensors.messages import Message, read_messages
lazy from redpso.sensors.window import Window

MessagesFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help='Instead of listening, read lines of {"topic", "payload" or "payload_hex", "retain", '
        '"received_at"}.',
    ),
]
_MOST_LINES = 10  # Per message.
_MOST_NAMES = 20


def inspect(
    config_path: ConfigPath = None,
    messages: MessagesFile = None,
    seconds: Annotated[
        float | None, typer.Option(min=0, help="Listen for this long. Default: until Ctrl-C.")
    ] = None,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after so many messages.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what each message becomes, and why others are ignored. Nothing is changed."""
    config = load_config(config_path)
    decoder = config.decoder()
    window = Window(config.window, config.limits, config.zone)
    if messages is not None:
        heard = messages_in(messages, config.zone)
    elif decoder.filters:
        print(printable(f"Listening to {', '.join(decoder.filters)}"), file=sys.stderr)
        heard = listen(config.mqtt, decoder.filters, seconds)
    else:
        raise UserError("the config has no topics to listen to; add [[inputs]], or run redpso init")

    now = time.time()
    with suppress(KeyboardInterrupt):
        for message in islice(heard, count):
            account, now = account_for(message, decoder, window), message.received
            print(json.dumps(account) if as_json else _describe(account), flush=True)
    summary = window.describe()
    notes = [f"{name} is {why}" for name, why in summary["set_aside"].items()]
    for note in (*notes, *summary["warnings"], *decoder.warnings(now)):
        print(printable(f"note: {note}"), file=sys.stderr)


def messages_in(path: Path, zone: tzinfo) -> Iterator[Message]:
    try:
        with path.open("rb") as lines:
            yield from read_messages(lines, zone, time.time())
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise UserError(f"{path}: {error}") from error


def _describe(account: dict[str, Any]) -> str:
    notes = [account["reason"], "bad clock, so timed by arrival" * bool(account["bad_clocks"])]
    head = ": ".join(filter(None, (account["topic"], account["outcome"], *notes)))
    kind, entries = ("row", account["rows"]) if account["rows"] else ("values", account["readings"])
    lines = [f"  {kind} {_entry(entry)}" for entry in entries[:_MOST_LINES]]
    lines += [f"  label {_pairs(label)}" for label in account["labels"][:_MOST_LINES]]
    if more := len(entries) + len(account["labels"]) - len(lines):
        lines.append(f"  and {more} more")
    if names := account["left_out"][:_MOST_NAMES]:
        listed = ", ".join(names) + ", ..." * (len(account["left_out"]) > _MOST_NAMES)
        example = json.dumps(["*", names[0]], ensure_ascii=False)
        lines.append(f"  left out by name: {listed}. To take one, spell it out: fields = {example}")
    return "\n".join(map(printable, (head, *lines)))


def _entry(entry: dict[str, Any]) -> str:
    about = {key: value for key, value in entry.items() if key != "fields" and value is not None}
    return f"{_pairs(about)} | {_pairs(entry['fields'])}"


def _pairs(values: dict[str, Any]) -> str:
    def spell(value: object) -> str:
        return "missing" if value is None else f"{value:g}" if type(value) is float else str(value)

    return " ".join(f"{name}={spell(value)}" for name, value in values.items())
