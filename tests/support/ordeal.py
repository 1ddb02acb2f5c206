"""Kills the daemon and restarts its broker while readings and late labels flow."""

import json
import random
import time
from datetime import datetime
from itertools import batched

from support import plant
from support.broker import Broker, Peer, wait_until
from support.daemon import DATA, LABEL, Daemon

LABEL_DELAY_ROWS = 500


def ordeal(folder, *, readings, kills, restarts, with_ids, seed, per_message=1):
    """Return what went missing or was doubled. A label uses the id of the first answer heard."""
    rng, rows = random.Random(seed), plant.rows(readings, seed)
    mishaps = ["kill"] * kills + ["restart"] * restarts
    rng.shuffle(mishaps)
    share = -(-readings // len(mishaps))
    ids = [[] for _ in rows]  # Of each row's answers.
    labelled = 0

    def listen_and_label(delay):
        nonlocal labelled
        while peer.messages:
            body = json.loads(peer.messages.pop()[1])
            for answer in body if per_message > 1 else [body]:
                number = datetime.fromisoformat(answer["time"]).timestamp() - plant.START
                ids[round(number)].append(answer["id"])
        while labelled + delay < readings and ids[labelled] and ids[labelled + delay]:
            sent.append(peer.send(LABEL, {"id": ids[labelled][0], "label": rows[labelled][1]}))
            labelled += 1
        return labelled == readings

    with (
        Broker(folder / "broker") as broker,
        Peer(broker, "redpso/plant/+/prediction", name="listener") as peer,
        Daemon(folder / "agent", broker.url) as daemon,
    ):
        daemon.start()
        for step, mishap in enumerate(mishaps):
            sent = []
            listen_and_label(LABEL_DELAY_ROWS)
            bodies = (
                {key: value for key, value in reading.items() if with_ids or key != "id"}
                for reading, _ in rows[step * share : (step + 1) * share]
            )
            for some in batched(bodies, per_message, strict=False):
                sent.append(peer.send(DATA, some if per_message > 1 else some[0]))
            if per_message > 1:  # A label that follows its row within one run cites it.
                time.sleep(0.2)
                listen_and_label(per_message)
            if mishap == "kill":
                time.sleep(rng.uniform(0, 0.25))
                daemon.kill()
                daemon.launch()
                if rng.random() < 0.9:  # Otherwise the next kill falls during recovery.
                    daemon.wait_for(lambda status: status["connected"])
                else:
                    time.sleep(rng.uniform(0, 1.5))
            # A publisher that sends a reading again makes a second one, unless it has an id.
            wait_until(lambda sent=sent: all(message.is_published() for message in sent))
            if mishap == "restart":
                broker.stop()
                wait_until(lambda: not peer.client.is_connected())
                broker.start()
                wait_until(peer.client.is_connected)
        wait_until(lambda: listen_and_label(0), 120)
        daemon.wait_for(lambda status: status["labels_learned"] >= readings)
        daemon.stop()
        daemon.start()
        status = daemon.status()
        listen_and_label(0)
    return {
        "unanswered": sum(not answers for answers in ids),
        "with_two_ids": sum(len(set(answers)) > 1 for answers in ids),
        "predictions": status["predictions"],
        "learned": status["model"]["learned"],
    }
