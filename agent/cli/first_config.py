"""The commented config that `redpso init` writes."""

from collections.abc import Sequence

import msgspec

from redpso.agent.mqtt.settings import MqttSettings
from redpso.sensors.survey.proposal import Proposal, Proposed
from redpso.sensors.topics import SOURCE

_MOST_LISTED = 12


def first_config(name: str, mqtt: MqttSettings, proposal: Proposal) -> str:
    lines = [
        "## See what this makes of your messages with `redpso inspect`, then `redpso run`.",
        f"name = {_toml(name)}  # In topics: predictions go to redpso/NAME/SOURCE/prediction.",
        'state_dir = "state"  # Relative to this file.',
        "## For times written without a zone. Default: this machine's.",
        '# timezone = "Europe/Berlin"',
        "",
        "[mqtt]",
        *_settings(mqtt, always="url"),
        "",
        "## Keep the inputs that bear on what you want to predict, and delete the rest.",
        "## {source} names the machine. Machines share one model, and each has its own window.",
    ]
    for proposed in proposal.inputs:
        lines += ["", *_input(proposed)]
    if not proposal.inputs:
        lines += ["## No readings were heard, so this one is an example.", "[[inputs]]"]
        lines += ['topic = "pumps/{source}/data"', 'format = "json"', 'id = "id"']
    if proposal.unused:
        lines += ["", _comment(f"Heard, but not used: {_listed(proposal.unused)}")]

    has_sources = not proposal.inputs or any(SOURCE in p.settings.topic for p in proposal.inputs)
    example_topic = f"labels/{name}/{SOURCE}" if has_sources else f"labels/{name}"
    lines += [
        "",
        "## The model learns nothing until it is told the truth. `redpso label` needs no setting.",
        "[labels]",
        '## Messages such as {"id": "r17", "label": "ok"} or {"from": TIME, "to": TIME, "label": "ok"}.',  # noqa: E501
        f"topic = {_toml(proposal.label_topic)}"
        if proposal.label_topic
        else f"# topic = {_toml(example_topic)}",
        *([f"id = {_toml(key)}"] if (key := proposal.label_id or "id") != "id" else []),
        "## Or a sensor whose state is the truth, such as a presence sensor.",
        '# state_topic = "study-radar/binary_sensor/presence/state"',
        "## Or a field of the readings themselves.",
        '# field = "label"',
        "",
        "[window]",
        "## Fill each row with the last value from each of its source's topics.",
        "join = true" if proposal.join else "# join = true",
        "## Make rows only while this holds.",
        '# gate = "current > 1"',
        "",
        "## Features of the recent past.",
        "# [[window.features]]",
        '# stats = ["mean", "slope"]',
        "# span_s = 600",
    ]
    return "\n".join(lines) + "\n"


def _input(proposed: Proposed) -> list[str]:
    lines = []
    if proposed.fields:
        lines.append(_comment(f"Sources: {_listed(proposed.sources)}"))
        lines.append(_comment(f"Fields: {_listed(proposed.fields)}"))
    if proposed.problem:
        lines.append(_comment(f"To mend: {proposed.problem}"))
    if "column1" in proposed.settings.columns:
        lines.append('## Give the columns their names. Call a time column "time".')
    lines += ["[[inputs]]", *_settings(proposed.settings, always="format")]
    if proposed.id_field and not proposed.settings.id:
        setting = f"id = {_toml(proposed.id_field)}"
        lines.append(f"# {setting}  # If that field names each reading, and not the device.")
    return lines


def _settings(settings: msgspec.Struct, always: str) -> list[str]:
    """Return a line for each setting that is not at its default."""
    return [
        f"{field.name} = {_toml(value)}"
        for field in msgspec.structs.fields(settings)
        if ((value := getattr(settings, field.name)) != field.default and value != {})
        or field.name == always
    ]


def _toml(value: str | Sequence[str]) -> str:
    if not isinstance(value, str):
        return f"[{', '.join(map(_toml, value))}]"
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{_one_line(escaped)}"'


def _comment(text: str) -> str:
    return f"## {_one_line(text)}"


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
