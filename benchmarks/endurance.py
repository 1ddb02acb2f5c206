"""Puts the daemon through kills, starvation, overload and long runs, against mosquitto.

Usage: endurance.py SECTION ... Set MOSQUITTO to use another build of the broker.
The `writes` section needs TMPDIR on a real disk, and an hour.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from itertools import islice, pairwise
from pathlib import Path

from daemon import bench, flood, report
from rig import Peer, on_core, ordeal, proc_value, resident_mb, stream, traffic

from redpso.agent.control.client import ask


def kills(with_ids=True, per_message=1):
    shape = {"with_ids": with_ids, "per_message": per_message}
    with tempfile.TemporaryDirectory() as folder:
        result = ordeal(Path(folder), readings=200_000, kills=200, restarts=20, seed=5, **shape)
    report(f"200 kills and 20 broker restarts, {shape}", result)


def kills_without_ids():
    kills(with_ids=False)


def kills_with_arrays():
    kills(per_message=20)


@contextmanager
def paced(broker, messages, per_second):
    """Publish in the background until the block ends. Yields the count sent, by kind."""
    sent, stop = {"data": 0, "label": 0}, threading.Event()

    def publish():
        started = time.monotonic()
        for number, (topic, payload) in enumerate(messages):
            if stop.wait(max(0, started + number / per_second - time.monotonic())):
                break
            last = peer.send(topic, payload)
            sent[topic.rpartition("/")[2]] += payload.count('"id"')
        last.wait_for_publish()

    with Peer(broker, "nothing") as peer:
        publisher = threading.Thread(target=publish)
        publisher.start()
        try:
            yield sent
        finally:
            stop.set()
            publisher.join()


def watch(daemon, seconds):
    """Return (seconds from now, status) twice a second."""
    started, seen = time.monotonic(), []
    while time.monotonic() - started < seconds:
        status = daemon.status()
        seen.append((time.monotonic() - started, status))
        time.sleep(0.5)
    return seen


def starvation(rows_per_second=6_000, busy_loops=12):
    os.sched_setaffinity(0, {0})
    with bench(more="") as (broker, daemon):
        daemon.start(preexec_fn=on_core(1))
        messages = traffic(10**8, per_message=50)
        with paced(broker, messages, rows_per_second / 25) as sent:
            before = watch(daemon, 10)
            with ExitStack() as loops:
                for _ in range(busy_loops):
                    spin = ["sh", "-c", "while :; do :; done"]
                    loops.callback(subprocess.Popen(spin, preexec_fn=on_core(1)).kill)
                during = watch(daemon, 60)
            after = watch(daemon, 90)
        final = daemon.wait_for(lambda status: status["labels_learned"] >= sent["label"])
    modes = [status["mode"] for _, status in before + during + after]
    entered, status = next(each for each in during if each[1]["mode"] == "red2")
    returned = next(at for at, status in after if status["mode"] == "red-pso")
    report(
        f"{busy_loops} busy loops on its core for a minute, at {rows_per_second:,} rows a second",
        f"RED2 after {entered:.1f} s ({status['mode_cause']}), back {returned:.0f} s after; "
        f"{sum(a != b for a, b in pairwise(modes))} switches; at most "
        f"{max(status['learning']['put_off'] for _, status in during + after):,} labels put off; "
        f"{sent['data'] - final['predictions']} readings and "
        f"{sent['label'] - final['labels_learned']} labels lost",
    )


def overload():
    """Readings at five times what the daemon can answer, and one label a second."""
    with bench(more="", mqtt="keepalive_s = 5") as (broker, daemon):
        daemon.start()
        messages = list(traffic(100_000, per_message=100, labelled=False))
        started = time.monotonic()
        flood(broker, messages)
        daemon.wait_for(lambda status: status["predictions"] == 100_000)
        capacity = len(messages) / (time.monotonic() - started)

        def overflow():
            for number in range(10**6):
                topic, payload = messages[number % len(messages)]
                yield topic, payload.replace('"r', f'"x{number}-')
                if number % round(5 * capacity) == 0:
                    row_id = f"x{number}-{number % len(messages) * 100}"
                    yield "pumps/p0/label", f'{{"id": "{row_id}", "label": "c{number % 3}"}}'

        memory = []
        with paced(broker, overflow(), 5 * capacity) as sent:
            for _ in range(20):
                time.sleep(1)
                memory.append(resident_mb(daemon.process.pid))
        status = daemon.wait_for(lambda s: s["labels_learned"] == sent["label"], 600)
        status = daemon.wait_for(lambda s: s["predictions"] == 100_000 + sent["data"], 600)
        report(
            "Five times its capacity for 20 s",
            f"{memory[4]:.0f} MB after 5 s, {memory[-1]:.0f} MB after 20 s, "
            f"{resident_mb(daemon.process.pid):.0f} MB at the end; all {sent['data']:,} readings "
            f"answered and {sent['label']} labels learned; {status['dropped']} dropped; "
            f"{daemon.log.read_text().count('connection was lost')} disconnections",
        )


def writes(seconds=3_700):
    """Three daemons at once, for one period of checkpoints: two at one message a second."""
    cases = {"readings and labels": {"delay": 100}, "readings alone": {"labelled": False}}
    with ExitStack() as stack:
        daemons = {}
        for name, shape in {**cases, "nothing": None}.items():
            broker, daemon = stack.enter_context(bench())
            daemon.start()
            flood(broker, list(traffic(50_000, per_message=100, seed=1)))
            daemon.wait_for(lambda status: status["labels_learned"] == 50_000, 300)
            ask(daemon.state_dir, "save")
            if shape:
                stack.enter_context(paced(broker, traffic(10**6, **shape), 1))
            pid = daemon.process.pid
            daemons[name] = pid, proc_value(pid, "io", "write_bytes"), time.monotonic()
        time.sleep(seconds)
        for name, (pid, before, started) in daemons.items():
            written = proc_value(pid, "io", "write_bytes") - before
            per_day = written / (time.monotonic() - started) * 86_400
            report(f"Written in a day, given {name}", f"{per_day / 1e6:.0f} MB")


def pour(broker, daemon, messages):
    """Send `messages`, keeping the broker's queue short. Return the memory at each 100,000 rows."""
    memory, rows = [], 0
    with Peer(broker, "nothing") as peer:
        for topic, payload in messages:
            peer.send(topic, payload)
            if topic.endswith("data") and (rows := rows + payload.count('"id"')) % 100_000 == 0:
                daemon.wait_for(lambda status, rows=rows: status["predictions"] >= rows, 600)
                memory.append(resident_mb(daemon.process.pid))
    return memory


def soak():
    with bench() as (broker, daemon):
        daemon.start()
        memory = pour(broker, daemon, traffic(5_000_000, per_message=100))
        peak = resident_mb(daemon.process.pid, "VmHWM")
        figures = ", ".join(f"{megabytes:.0f}" for megabytes in memory[9::10])
        report("5 million rows with drift", f"{figures} MB at each million; peak {peak:.0f} MB")


def waiting():
    with bench() as (broker, daemon):
        daemon.start()
        pour(broker, daemon, traffic(2_000_000, per_message=100, sources=1_000, labelled=False))
        ask(daemon.state_dir, "save")
        on_disk = Path(daemon.state_dir, "store.sqlite").stat().st_size
        peak = resident_mb(daemon.process.pid, "VmHWM")
        figures = f"peak {peak:.0f} MB; {on_disk / 1e6:.0f} MB on disk"
        report("2 million rows of 1,000 sources waiting", figures)


def long_range():
    """Three classes are learned, and then a range labels a million rows as one of them."""
    rng, centres = random.Random(0), {"healthy": 0, "bearing": 2.5, "leak": -2.5}

    def reading(name, **more):
        return {f"s{n}": rng.gauss(centres[name] * (n < 3), 1) for n in range(8)} | more

    def recalls():
        found = {}
        for name in centres:
            answers = exchange(f"test-{name}", [reading(name) for _ in range(1_000)])
            found[name] = sum(answer["label"] == name for answer in answers) / 1_000
        return found

    def exchange(source, readings):
        peer.messages.clear()
        peer.send(f"pumps/{source}/data", readings)
        while not peer.messages:
            time.sleep(0.0005)
        return peer.heard("prediction")

    with bench() as (broker, daemon), Peer(broker, "redpso/+/+/prediction") as peer:
        daemon.start()
        names = [rng.choice(list(centres)) for _ in range(6_000)]
        for start in range(0, len(names), 100):
            some = list(enumerate(names))[start : start + 100]
            exchange("p1", [reading(name, id=number) for number, name in some])
            peer.send("pumps/p1/label", [{"id": number, "label": name} for number, name in some])
        first = time.time() - 1_000_000
        for start in range(0, 1_000_000, 2_000):
            exchange("p2", [reading("healthy", time=first + start + n) for n in range(2_000)])
        before, waits = recalls(), []
        span = {"from": first - 1, "to": first + 1_000_000, "label": "healthy"}
        peer.send("pumps/p2/label", span)
        for _ in range(2_000):
            started = time.perf_counter()
            exchange("p3", reading("healthy"))
            waits.append(time.perf_counter() - started)
            time.sleep(0.01)
        after, learned = recalls(), daemon.status()["labels_learned"] - len(names)
    report(
        "A range over a million rows of one class",
        f"{learned:,} learned; the longest wait for a prediction {max(waits):.2f} s; recall "
        + ", ".join(f"{name} {before[name]:.3f} to {after[name]:.3f}" for name in centres),
    )


def logbook(rows=500_000, per_range=1_000):
    """One message of ranges labels all the rows that wait."""
    first = time.time() - rows
    readings = (reading | {"time": first + number} for number, reading, _ in stream(rows))
    arrays = iter(lambda: list(islice(readings, 100)), [])
    spans = [
        {"from": first + at, "to": first + at + per_range, "label": f"class{at // per_range % 3}"}
        for at in range(0, rows, per_range)
    ]
    with bench() as (broker, daemon):
        daemon.start()
        pour(broker, daemon, (("pumps/p1/data", json.dumps(array)) for array in arrays))
        waits = []
        with Peer(broker, "redpso/+/p2/prediction") as peer:
            peer.send("pumps/p1/label", spans)
            while daemon.status()["labels_learned"] < rows:
                for _ in range(20):
                    started = time.perf_counter()
                    peer.send("pumps/p2/data", {"sensor0": 0})
                    while len(peer.messages) <= len(waits):
                        time.sleep(0.0005)
                    waits.append(time.perf_counter() - started)
        peak = resident_mb(daemon.process.pid, "VmHWM")
    report(
        f"{len(spans)} ranges over {rows:,} rows in one message",
        f"the longest wait for a prediction {max(waits):.2f} s; peak {peak:.0f} MB",
    )


SECTIONS = (
    *(kills, kills_without_ids, kills_with_arrays, starvation, overload, writes),
    *(soak, waiting, long_range, logbook),
)

if __name__ == "__main__":
    for name in sys.argv[1:]:
        {each.__name__: each for each in SECTIONS}[name]()
