"""Home Assistant's MQTT discovery: each source is a device with four entities."""

import hashlib
import re
from typing import Any

import msgspec

from redpso.agent.monitoring.settings import MonitorSettings
from redpso.agent.topics import agent_topic, source_topic

# An array of rows is answered with an array, whose last item is the newest.
NEWEST = "(value_json if value_json is mapping else value_json[-1])"


def discovery(settings: MonitorSettings, name: str, source: str) -> list[tuple[str, bytes]]:
    """Return the retained (topic, payload) pairs that announce `source`."""
    if not settings.homeassistant.enabled:
        return []
    node = _node_id(name, source)
    shared = {
        "availability_topic": agent_topic(name, "availability"),
        "device": {"identifiers": [node], "name": f"{name} {source}", "model": "redpso"},
        "origin": {"name": "redpso"},
    }
    return [
        (
            f"{settings.homeassistant.prefix}/{component}/{node}/{key}/config",
            msgspec.json.encode(
                shared | entity | {"name": key.capitalize(), "unique_id": f"{node}_{key}"}
            ),
        )
        for component, key, entity in _entities(name, source)
    ]


def _entities(name: str, source: str) -> list[tuple[str, str, dict[str, Any]]]:
    predictions, alarms = (source_topic(name, source, kind) for kind in ("prediction", "alarm"))

    def percentage(key: str) -> dict[str, Any]:
        value = f"{NEWEST}.{key}"
        return {
            "state_topic": predictions,
            # Home Assistant shows the rendering "None" as unknown.
            "value_template": f"{{{{ none if {value} is none else (100 * {value}) | round(1) }}}}",
            "unit_of_measurement": "%",
            "state_class": "measurement",
        }

    label = {"state_topic": predictions, "value_template": f"{{{{ {NEWEST}.label }}}}"}
    alarm = {
        "state_topic": alarms,
        "value_template": "{{ value_json.state }}",
        "payload_on": "on",
        "payload_off": "off",
        "device_class": "problem",
        "json_attributes_topic": alarms,
    }
    return [
        ("sensor", "class", label),
        ("sensor", "confidence", percentage("confidence")),
        ("sensor", "novelty", percentage("novelty")),
        ("binary_sensor", "alarm", alarm),
    ]


def _node_id(name: str, source: str) -> str:
    """Only [a-zA-Z0-9_-] is allowed here, so a digest keeps "a b" and "a_b" apart."""
    digest = hashlib.sha256(msgspec.json.encode([name, source])).hexdigest()[:10]
    readable = re.sub(r"[^a-zA-Z0-9_-]", "_", f"{name}_{source}")[:64]
    return f"redpso_{readable}_{digest}"
