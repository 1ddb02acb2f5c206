"""Labelled files, and the commands that read them, run in this process."""

import csv
import json
import random

from typer.testing import CliRunner

from redpso.agent.cli.commands import app


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def pump_file(path, count):
    """Write two pumps' rows, in which `rms` tells the class."""
    rng = random.Random(0)
    values = [(round(rng.random(), 4), round(rng.random(), 4)) for _ in range(count)]
    rows = [
        [1_770_000_000 + n, f"p{n % 2}", rms, noise, "worn" if rms > 0.5 else "ok"]
        for n, (rms, noise) in enumerate(values)
    ]
    return write_csv(path, ["time", "pump", "rms", "noise", "state"], rows)


def invoke(*arguments):
    """Run a command. A user's mistake is raised as UserError."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def as_json(*arguments):
    return json.loads(invoke(*arguments, "--json").stdout)
