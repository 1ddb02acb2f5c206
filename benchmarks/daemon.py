"""Times the daemon and its commands against mosquitto, beside the baseline script.

Usage: daemon.py [SECTION ...]. Set MOSQUITTO to use another build of the broker, and STREAMS to
the folder of real streams.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rig import Broker, Daemon, Peer, cpu_s, recorded, redpso, traffic, wait_until

from redpso.agent.control.client import ask


@contextmanager
def bench(**daemon_options):
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder, "broker"), persistent=False) as broker,
        Daemon(Path(folder, "agent"), broker.url, **daemon_options) as daemon,
    ):
        yield broker, daemon


def flood(broker, messages):
    with Peer(broker, "nothing") as peer:
        for start in range(0, len(messages), 20_000):  # paho refuses more than 65,535 at once.
            sent = [peer.send(*message) for message in messages[start : start + 20_000]]
            sent[-1].wait_for_publish()


def until_settled(pid):
    """Return the process's CPU time once it has stopped working."""
    before = -1
    while (now := cpu_s(pid)) - before > 0.01:
        before = now
        time.sleep(0.3)
    return now


def ours_rate(messages, rows, mqtt=""):
    with bench(mqtt=mqtt) as (broker, daemon):
        daemon.start()
        started = until_settled(daemon.process.pid)
        flood(broker, messages)
        until_settled(daemon.process.pid)
        daemon.wait_for(lambda status: status["labels_learned"] == rows, 600)
        ask(daemon.state_dir, "learning", paused=False)  # A commit, so that all is on disk.
        return rows / (cpu_s(daemon.process.pid) - started)


def baseline_rate(messages, rows):
    with bench() as (broker, _):
        command = [sys.executable, Path(__file__).with_name("baseline.py"), broker.port, rows]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as script:
            script.stdout.readline()
            started = cpu_s(script.pid)
            flood(broker, messages)
            script.stdout.readline()
            rate = rows / (until_settled(script.pid) - started)
            script.kill()
            return rate


def compare(what, rows, mqtt="", **shape):
    messages = list(traffic(rows, **shape))
    runs = [(ours_rate(messages, rows, mqtt), baseline_rate(messages, rows)) for _ in range(3)]
    ours, theirs = map(max, zip(*runs, strict=True))
    report(
        f"Daemon, {what}", f"{ours:,.0f} rows per CPU second; baseline {theirs:,.0f}", ours / theirs
    )


def report(what, figure, ratio=None):
    print(f"| {what} | {figure} | {f'{ratio:.1f}x' if ratio else ''} |", flush=True)


def single():
    compare("one reading and one label per message", 30_000)


def arrays():
    compare("arrays of 100", 100_000, per_message=100)


def shapes():
    compare("single messages, MQTT 3.1.1", 30_000, mqtt='protocol = "3.1.1"\nwindow = 20')
    compare("single messages, 1,000 sources", 30_000, sources=1_000)
    compare("arrays, 3 features", 60_000, per_message=100, width=3)
    compare("arrays, 40 classes", 20_000, per_message=100, classes=40)
    compare("arrays, 500 features", 6_000, per_message=100, width=500)


def real():
    for name in ("electricity", "noaa_weather", "insects_gradual", "skab"):
        path = Path(os.environ["STREAMS"], f"{name}.csv.gz")
        compare(f"arrays, {name}", 18_000, per_message=100, rows_of=partial(recorded, path))


def latency(rate=500, seconds=30):
    """Half of the messages are readings, so a block closes every four seconds."""
    more = '[model]\nmode = "red-pso"\n[store]\ncheckpoint_interval_s = 5\ncommit_interval_s = 2'
    sent, delays_ms = {}, []

    def on_prediction(_client, _data, message):
        delays_ms.append(1e3 * (time.perf_counter() - sent[json.loads(message.payload)["id"]]))

    with bench(more=more) as (broker, daemon), Peer(broker, "redpso/+/+/prediction") as peer:
        daemon.start()
        peer.client.on_message = on_prediction
        messages = list(traffic(rate * seconds // 2))
        started = time.perf_counter()
        for number, (topic, payload) in enumerate(messages):
            row_id = json.loads(payload)["id"]
            time.sleep(max(0, started + number / rate - time.perf_counter()))
            sent.setdefault(row_id, time.perf_counter())
            peer.send(topic, payload)
        wait_until(lambda: len(delays_ms) == len(sent))
        status = daemon.status()
    cuts = statistics.quantiles(delays_ms, n=100)
    during = f"{status['blocks']} blocks, {status['checkpoint']['seq']} checkpoints"
    report(
        f"Reading to prediction at {rate} messages a second ({during})",
        f"median {cuts[49]:.1f} ms, 99th percentile {cuts[98]:.1f} ms",
    )


def first_prediction_s(broker, daemon, **options):
    with Peer(broker, "redpso/+/+/prediction") as peer:
        peer.send("pumps/p1/data", {"a": 1}).wait_for_publish()  # It waits in the session.
        started = time.perf_counter()
        daemon.launch(**options)
        wait_until(lambda: peer.messages, 600)
        return time.perf_counter() - started


def commands():
    with bench() as (broker, daemon), tempfile.TemporaryDirectory() as no_kernels:
        daemon.start()
        flood(broker, list(traffic(50_000, per_message=100)))
        daemon.wait_for(lambda status: status["labels_learned"] == 50_000)
        for arguments in (["--help"], ["status"], ["status", "--json"]):
            times = []
            for _ in range(9):
                started = time.perf_counter()
                redpso(*arguments, cwd=daemon.config.parent).check_returncode()
                times.append(time.perf_counter() - started)
            report(f"`redpso {' '.join(arguments)}`", f"{statistics.median(times):.2f} s")
        time.sleep(11)
        before = cpu_s(daemon.process.pid)
        time.sleep(30)
        report("An idle daemon", f"{(cpu_s(daemon.process.pid) - before) / 30:.2%} of a core")
        daemon.stop()
        report("Start to first prediction", f"{first_prediction_s(broker, daemon):.1f} s")
        daemon.wait_for(bool)
        daemon.stop()
        cold_s = first_prediction_s(
            broker, daemon, env={**os.environ, "NUMBA_CACHE_DIR": no_kernels}
        )
        report("The same, compiling the kernels", f"{cold_s:.0f} s")


SECTIONS = {each.__name__: each for each in (single, arrays, shapes, real, latency, commands)}

if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
