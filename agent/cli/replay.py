"""`redpso replay`: publish a file to the config's broker."""

import json
from functools import partial
from time import monotonic
from typing import Annotated

import typer

from redpso.agent.cli import files
from redpso.agent.cli.options import AsJson, ConfigPath
from redpso.agent.errors import UserError
lazy from redpso.agent.config import load_config
lazy from redpso.agent.mqtt.client import connected_client
lazy from redpso.agent.replay.history import classes_of
lazy from redpso.agent.replay.player import Player
lazy from redpso.agent.replay.script import Script
lazy from redpso.agent.replay.tally import Tally


def replay(
    file: files.File,
    config_path: ConfigPath = None,
    delay: files.Delay = 0,
    rate: Annotated[
        float | None, typer.Option(help="Rows a second. Default: as fast as the agent answers.")
    ] = None,
    batch: Annotated[
        int, typer.Option(min=1, max=1_000, help="Send arrays of up to this many rows.")
    ] = 1,
    label: files.Label = None,
    exact_labels: files.ExactLabels = None,
    source: files.Source = None,
    source_column: files.SourceColumn = None,
    time: files.Time = None,
    time_format: files.TimeFormat = None,
    ignore: files.Ignore = None,
    keep: files.Keep = None,
    decimal: files.Decimal = None,
    encoding: files.Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Publish a file's rows to the input topic, and their labels to the label topic."""
    if rate is not None and not rate >= 0.001:
        raise UserError(f"--rate is {rate:g}; give the rows a second, 0.001 or more")
    config = load_config(config_path)
    table = files.read_for(
        config,
        file,
        source,
        label=label,
        exact_labels=exact_labels,
        source_column=source_column,
        time=time,
        time_format=time_format,
        ignore=ignore,
        keep=keep,
        decimal=decimal,
        encoding=encoding,
    )
    classes = classes_of(table, config)
    files.check_classes(table.labels.name, set(classes) - {None})
    script = Script(config, table, delay=delay, batch=batch, source=source)
    tally = Tally(classes, delay)
    with connected_client(config.mqtt) as client:
        player = Player(client, config, script, tally.add)
        player.listen()
        files.tell(*table.notes)
        if not script.has_labels:
            files.tell("The config has neither labels.topic nor labels.field: no labels are sent.")
        if not player.agent_online:
            files.tell(
                f"No agent named {config.name!r} is online. By default, mosquitto keeps only "
                "1,000 messages for one that is stopped, and none for one that never ran."
            )
        began = monotonic()
        with files.progress_bars() as bars:
            player.play(rate, partial(bars.advance, bars.add_task("Replaying", total=len(table))))
    seconds, accuracy = monotonic() - began, tally.accuracy()
    if as_json:
        counts = {"rows": len(table), "labels": script.labels, "predictions": tally.answered}
        print(json.dumps(counts | {"accuracy": accuracy, "seconds": seconds}))
        return
    print(f"Published {len(table):,} rows and {script.labels:,} labels in {seconds:.1f} s.")
    if accuracy is not None:
        print(f"The agent answered {tally.answered:,} rows, with an accuracy of {accuracy:.2%}.")
