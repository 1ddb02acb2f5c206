"""Replays files through mosquitto and the daemon, and compares the accuracy with `redpso eval`.

Usage: replay.py FILE ... Labels are 1,000 rows late, and the broker has its default queue.
"""

import json
import sys
import tempfile
from pathlib import Path

from rig import Broker, Daemon, Peer, redpso, wait_until

for file in sys.argv[1:]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder, "broker"), queue=1_000) as broker,
        Daemon(Path(folder, "agent"), broker.url, more="") as daemon,
        Peer(broker, "redpso/+/+/prediction") as peer,
    ):
        daemon.start()
        played = daemon.command("replay", file, "--delay", 1_000)
        daemon.stop()
        wait_until(lambda played=played, peer=peer: len(peer.messages) >= played["rows"])
        ids = [each["id"] for each in peer.heard("prediction")]
    offline = json.loads(redpso("eval", file, "--delay", 1_000, "--json").stdout)
    print(
        f"| {Path(file).name} | {played['rows']:,} readings | {len(ids):,} predictions, "
        f"{len(set(ids)):,} ids | {played['accuracy']:.2%} | eval {offline['accuracy']:.2%} | "
        f"{played['seconds']:.0f} s |"
    )
