"""Seeded readings and labels for tests."""

import json
import random

from redpso.agent.config import parse_config
from redpso.agent.inputs import Message

START = 1_790_000_000.0  # In 2026.


def rows(count, seed=0, width=4):
    """Return readings with ids and times, and their labels: a fault is a + b over 0.5."""
    rng = random.Random(seed)
    made = []
    for number in range(count):
        fields = {chr(97 + column): round(rng.gauss(0, 1), 4) for column in range(width)}
        label = "fault" if fields["a"] + fields["b"] > 0.5 else "ok"
        made.append(({"id": f"r{seed}-{number}", "time": START + number, **fields}, label))
    return made


def traffic(count, delay, seed=0, source="p1", width=4):
    """Return (topic, payload) for each reading, and for its label `delay` readings later."""
    made, messages = rows(count, seed, width), []
    for step in range(count + delay):
        if step < count:
            messages.append((f"pumps/{source}/data", made[step][0]))
        if step >= delay:
            reading, label = made[step - delay]
            messages.append((f"pumps/{source}/label", {"id": reading["id"], "label": label}))
    return messages


def message(topic, payload, arrived=START + 1e6, **more):
    return Message(topic, json.dumps(payload).encode(), arrived, **more)


def config(folder, **tables):
    labels = {"topic": "pumps/{source}/label", **tables.pop("labels", {})}
    return parse_config(
        {
            "state_dir": str(folder),
            "timezone": "UTC",
            "inputs": [{"topic": "pumps/{source}/data", "id": "id"}],
            "labels": labels,
            "model": {"mode": "red-pso"},
            **tables,
        }
    )
