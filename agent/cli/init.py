"""`redpso init`: listen to a broker, and write a config for what is there."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from redpso.agent.cli import CONFIG_VARIABLE
from redpso.agent.cli.inspect import MessagesFile, messages_in
from redpso.agent.cli.options import AsJson
from redpso.agent.errors import UserError
from redpso.agent.text import printable
lazy from redpso.agent.cli.first_config import first_config
lazy from redpso.agent.config import parse_config
lazy from redpso.agent.mqtt.listening import listen
lazy from redpso.sensors.survey.proposal import propose
lazy from redpso.sensors.topics import TopicPattern


def init(
    url: Annotated[str, typer.Option(help="The broker.")] = "mqtt://127.0.0.1:1883",
    config_path: Annotated[
        Path, typer.Option("--config", "-c", envvar=CONFIG_VARIABLE, help="The file to write.")
    ] = Path("redpso.toml"),
    topic: Annotated[str, typer.Option(help="Listen only to this filter.")] = "#",
    seconds: Annotated[float, typer.Option(min=0, help="How long to listen.")] = 10,
    name: Annotated[str, typer.Option(help="The agent's name, for its topics.")] = "plant",
    username: Annotated[
        str | None, typer.Option(help="The password is in REDPSO_MQTT_PASSWORD, or in a file.")
    ] = None,
    password_file: Annotated[Path | None, typer.Option(help="A file with the password.")] = None,
    ca_file: Annotated[Path | None, typer.Option(help="Certificates to trust.")] = None,
    cert_file: Annotated[Path | None, typer.Option(help="A client certificate.")] = None,
    key_file: Annotated[Path | None, typer.Option(help="That certificate's key.")] = None,
    messages: MessagesFile = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing config.")] = False,
    as_json: AsJson = False,
) -> None:
    """Listen to a broker for a moment, and write a commented config for what is there."""
    if config_path.exists() and not force:
        raise UserError(f"{config_path} exists; replace it with --force, or choose with --config")
    files = {
        "password_file": password_file,
        "ca_file": ca_file,
        "cert_file": cert_file,
        "key_file": key_file,
    }
    mqtt = {key: str(path.absolute()) for key, path in files.items() if path}
    try:
        config = parse_config({"name": name, "mqtt": {"url": url, "username": username, **mqtt}})
        listened_to = TopicPattern(topic).filter
    except ValueError as error:
        raise UserError(str(error)) from error
    assert config.mqtt is not None

    if messages is not None:
        heard = messages_in(messages, config.zone)
    else:
        print(f"Listening to {url} for {seconds:g} seconds", file=sys.stderr)
        heard = listen(config.mqtt, [listened_to], seconds)
    proposal = propose(heard, config.zone)
    try:
        config_path.write_text(first_config(name, config.mqtt, proposal), encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write {config_path}: {error.strerror}") from error

    inputs = [{"topic": p.settings.topic, "format": p.settings.format} for p in proposal.inputs]
    if as_json:
        found = {"inputs": inputs, "labels": proposal.label_topic, "unused": proposal.unused}
        print(json.dumps({"config": str(config_path), "messages": proposal.messages, **found}))
        return
    print(f"Heard {proposal.messages} messages.")
    for each in inputs:
        print(printable(f"  {each['format']:<14}{each['topic']}"))
    if proposal.label_topic:
        print(printable(f"  {'labels':<14}{proposal.label_topic}"))
    if not inputs:
        print("None was a reading. Edit the example input, or listen for more --seconds.")
    print(f"Wrote {config_path}. Read it, then try `redpso inspect` and `redpso run`.")
