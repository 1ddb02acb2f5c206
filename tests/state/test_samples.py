"""State that a released version wrote must open, whole, in every later one.

To add a sample for a new format: PYTHONPATH=tests python tests/state/test_samples.py NAME
"""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from support import plant
from support.daemon import DATA, LABEL

from redpso.agent.core.commands import execute
from redpso.agent.core.engine import open_engine
from redpso.state.database import VERSION

SAMPLES = Path(__file__).with_name("samples")


def settings(folder, variant):
    model, window = {"variant": variant, "mode": "red-pso"}, {"features": [{"lags": [1]}]}
    return plant.config(folder, model=model, window=window)


def write_sample(name, variant):
    """Save a directory as a crash leaves it, with something in each part of the store."""
    messages = [plant.message(*each) for each in plant.traffic(1_300, delay=100, width=2)]
    with (
        tempfile.TemporaryDirectory() as folder,
        open_engine(settings(folder, variant), publishes=True) as engine,
    ):
        engine.store.outbox.confirmed = engine.handle(messages[:2_300]).outgoing[-1].number
        engine.commit("sample")
        engine.handle(messages[2_300:2_400])
        execute(engine, {"command": "learning", "paused": True})
        span = {"from": plant.START + 1_300, "to": plant.START + 1_301, "label": "ok"}
        early = {"id": "early", "label": "ok"}
        engine.handle([*messages[2_400:2_420], plant.message(LABEL, [span, early])])
        engine.commit().result()
        shutil.make_archive(SAMPLES / f"{name}-{variant}", "xztar", folder)


def arrays():
    rows = plant.rows(300, width=2)
    for start in range(0, 300, 50):
        yield plant.message(DATA, [reading for reading, _ in rows[start : start + 50]])
        labels = [{"id": reading["id"], "label": label} for reading, label in rows[start:][:40]]
        yield plant.message(LABEL, labels)


def write_sample_of_arrays(name):
    """Its journal holds readings by column, and lessons that only name their rows."""
    with (
        tempfile.TemporaryDirectory() as folder,
        open_engine(plant.config(folder), publishes=False) as engine,
    ):
        for message in arrays():
            engine.handle([message])
        engine.commit().result()
        shutil.make_archive(SAMPLES / f"{name}-arrays", "xztar", folder)


def test_a_released_journal_of_arrays_opens_whole(tmp_path):
    shutil.unpack_archive(SAMPLES / "2-arrays.tar.xz", tmp_path, filter="data")
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        assert (engine.troubles, engine.pipeline.learner.learned) == ([], 240)
        again = plant.traffic(300, delay=0, width=2)
        engine.handle([plant.message(*each) for each in again])
        totals = engine.store.totals
        assert (totals["duplicates"], totals["labels_repeated"]) == (300, 240)
        assert engine.pipeline.learner.learned == 300


@pytest.mark.parametrize("name", ["1-hybrid", "1-red-pso3"])
def test_a_released_state_opens_whole(tmp_path, name):
    shutil.unpack_archive(SAMPLES / f"{name}.tar.xz", tmp_path, filter="data")
    with open_engine(settings(tmp_path, name.partition("-")[2]), publishes=True) as engine:
        store, learner = engine.store, engine.pipeline.learner
        assert engine.troubles == []
        assert (store.totals["predictions"], learner.learned, learner.blocks) == (1_260, 1_150, 1)
        assert store.shelf.count == 10
        assert sum(b"probabilities" in each.payload for each in store.outbox.left_over) == 60

        rows = plant.rows(200, seed=1, width=2)
        unseen = plant.message("pumps/p2/data", [reading for reading, _ in rows])
        answers = engine.handle([unseen]).predictions
        assert sum(a.label == label for a, (_, label) in zip(answers, rows, strict=True)) > 160

        execute(engine, {"command": "learning", "paused": False})
        while engine.catch_up(plant.START)[1]:
            pass
        late = [{"id": "early", "a": 0}, {"time": plant.START + 1_300, "a": 0}]
        again = plant.traffic(1_260, delay=0, width=2)
        engine.handle([plant.message(*each) for each in [(DATA, late), *again]])
        assert (store.totals["duplicates"], learner.learned) == (1_260, 1_262)
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (VERSION,)


if __name__ == "__main__":
    for variant in ("hybrid", "red-pso3"):
        write_sample(sys.argv[1], variant)
    write_sample_of_arrays(sys.argv[1])
