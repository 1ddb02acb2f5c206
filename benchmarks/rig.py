"""What the daemon's benchmarks share: the tests' broker and daemon, and meters for a process."""

import csv
import gzip
import json
import os
import random
import sys
import time
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.broker import Broker, Peer, wait_until
from support.daemon import REDPSO, Daemon, redpso
from support.ordeal import ordeal

__all__ = ["REDPSO", "Broker", "Daemon", "Peer", "ordeal", "redpso", "wait_until"]


def cpu_s(pid):
    """Return the CPU time of all threads, to the nanosecond."""
    return time.clock_gettime((~pid << 3) | 2)  # The kernel's id for that process's CPU clock.


def proc_value(pid, file, key):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


def resident_mb(pid, key="VmRSS"):
    return proc_value(pid, "status", key) * 1024 / 1e6


def stream(count, *, width=8, classes=2, seed=0, drift_every=20_000):
    """Yield (number, reading, label). A drifting linear rule with 5% noise gives the class."""
    rng = random.Random(seed)
    for number in range(count):
        if number % drift_every == 0:
            rules = [[rng.gauss(0, 1) for _ in range(min(width, 6))] for _ in range(classes)]
        values = [round(rng.gauss(0, 1), 4) for _ in range(width)]
        scores = [sum(map(float.__mul__, rule, values, strict=False)) for rule in rules]
        label = scores.index(max(scores)) if rng.random() > 0.05 else rng.randrange(classes)
        fields = {f"sensor{column}": value for column, value in enumerate(values)}
        yield number, _reading(number, fields), f"class{label}"


def recorded(path, count):
    """Do as `stream`, from a gzipped CSV file of numbers and a label."""
    with gzip.open(path, "rt") as file:
        for number, row in enumerate(islice(csv.DictReader(file), count)):
            label = row.pop("label")
            yield number, _reading(number, {name: float(row[name]) for name in row}), label


def _reading(number, fields):
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    return {"id": f"r{number}", "time": now, **fields}


def traffic(
    count, *, per_message=1, delay=1_000, sources=1, labelled=True, rows_of=stream, **shape
):
    """Yield (topic, payload): each message of readings, and its labels `delay` rows later."""
    late, readings, labels = [], [], []

    def packed(items):
        return json.dumps(items if per_message > 1 else items[0])

    for number, reading, label in rows_of(count, **shape):
        readings.append(reading)
        labels.append({"id": reading["id"], "label": label})
        if len(readings) == per_message:
            source = f"p{number // per_message % sources}"
            yield f"pumps/{source}/data", packed(readings)
            if labelled:
                late.append((f"pumps/{source}/label", packed(labels)))
            readings, labels = [], []
            if len(late) * per_message > delay:
                yield late.pop(0)
    yield from late


def on_core(core):
    return lambda: os.sched_setaffinity(0, {core})
