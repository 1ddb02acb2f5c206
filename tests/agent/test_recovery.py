"""Crashes, damaged files and full disks."""

import os
import random
import resource
import shutil
import sqlite3
from contextlib import closing

import msgpack
import pytest
from msgspec.structs import replace
from support import plant
from support.daemon import DATA, LABEL, Daemon
from support.ordeal import ordeal

from redpso.agent.core import citing, recorder
from redpso.agent.core.commands import execute
from redpso.agent.core.engine import open_engine
from redpso.agent.errors import UserError
from redpso.model.learner import Learner
from redpso.sensors.packing import unpacked
from redpso.sensors.records import Reading
from redpso.state.checkpoints import Checkpoints


def packets(count, delay, seed=0):
    traffic = plant.traffic(count, delay, seed)
    return [plant.message(*each, packet_id=number) for number, each in enumerate(traffic, 1)]


def fingerprint(engine):
    totals = engine.store.totals
    counts = [totals[name] for name in ("readings", "predictions", "labels_learned", "blocks")]
    return counts, msgpack.packb(engine.pipeline.learner.snapshot())


@pytest.mark.parametrize("seed", range(3))
def test_where_batches_are_cut_changes_nothing(tmp_path, seed):
    messages, rng = packets(1200, delay=[0, 7, 300][seed]), random.Random(seed)
    with open_engine(plant.config(tmp_path / "whole"), publishes=False) as engine:
        whole = engine.handle(messages).predictions, fingerprint(engine)
    with open_engine(plant.config(tmp_path / "cut"), publishes=False) as engine:
        predictions = []
        while messages:
            size = rng.choice([1, 1, 2, 17, 100])
            predictions += engine.handle(messages[:size]).predictions
            messages = messages[size:]
            if rng.random() < 0.05:
                engine.commit(rng.choice([None, "test"]))
        assert (predictions, fingerprint(engine)) == whole


@pytest.mark.parametrize("seed", range(2))
def test_a_crash_at_any_write_loses_nothing_and_learns_nothing_twice(tmp_path, seed, monkeypatch):
    """The state directory is copied at each write, as a kill would leave it."""
    rng, live = random.Random(seed), tmp_path / "live"
    messages = packets(150, delay=40, seed=seed)
    crashes, acknowledged, heard = [], 0, set()

    def crash(*_):
        copy = shutil.copytree(live, tmp_path / f"crash-{len(crashes)}")
        crashes.append((copy, acknowledged, set(heard)))

    def after_crash(real):
        return lambda *arguments: (crash(), real(*arguments), crash())

    with open_engine(plant.config(live), publishes=True) as engine, monkeypatch.context() as patch:
        patch.setattr(os, "fsync", after_crash(os.fsync))
        engine.store.database._connection.set_trace_callback(
            lambda sql: sql.startswith(("SELECT", "--")) or crash()
        )
        for start in range(0, len(messages), 60):
            outgoing = engine.handle(messages[start : start + 60]).outgoing
            if start < 200:  # Later, the broker confirms nothing.
                heard |= {message.payload for message in outgoing}
                engine.store.outbox.confirmed = outgoing[-1].number
            assert engine.commit("test" if start == 60 or rng.random() < 0.2 else None).result()
            crash()
            acknowledged = start + 60
        engine.store.database._connection.set_trace_callback(None)
        expected = fingerprint(engine)

    assert len(crashes) > 40
    for folder, acknowledged, heard in crashes:
        again = [replace(message, dup=True) for message in messages[acknowledged:]]
        with open_engine(plant.config(folder), publishes=True) as engine:
            outgoing = engine.store.outbox.left_over + engine.handle(again).outgoing
            assert fingerprint(engine) == expected, folder
        answers = heard | {message.payload for message in outgoing}
        assert len([answer for answer in answers if b"probabilities" in answer]) == 150, folder


def test_a_row_without_an_id_keeps_the_one_it_was_given_before_a_crash(tmp_path):
    same = [plant.message(DATA, {"a": 1}, packet_id=number) for number in range(1, 7)]
    with open_engine(plant.config(tmp_path / "live"), publishes=False) as engine:
        engine.handle(same[:3])
        engine.commit().result()
        before = [each.id for each in engine.handle(same[3:]).predictions]
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    again = [replace(message, dup=True, arrived=plant.START) for message in same]
    with open_engine(plant.config(tmp_path / "crashed"), publishes=False) as engine:
        assert [each.id for each in engine.handle(again).predictions] == before
    assert len(set(before)) == 3


def test_a_crash_is_replayed_under_the_config_of_its_time(tmp_path):
    messages = packets(100, delay=30)
    with open_engine(plant.config(tmp_path / "live"), publishes=False) as engine:
        engine.handle(messages[:120])
        engine.commit().result()
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    results = []
    for folder in ("live", "crashed"):
        changed = plant.config(tmp_path / folder, window={"gate": "a > 0"})
        with open_engine(changed, publishes=False) as engine:
            results.append((engine.handle(messages[120:]).predictions, fingerprint(engine)))
    assert results[0] == results[1]


def stored_in_three_runs(folder):
    messages = packets(300, delay=50)
    for start in (0, 200, 400):
        with open_engine(plant.config(folder), publishes=False) as engine:
            engine.handle(messages[start : start + 200])
            expected = fingerprint(engine)
    return expected


def flip_a_bit(data):
    return data[:500] + bytes([data[500] ^ 4]) + data[501:]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-9], flip_a_bit])
@pytest.mark.parametrize("seqs", [[3], [1, 2, 3]])
def test_damaged_checkpoints_lose_nothing(tmp_path, damage, seqs):
    expected = stored_in_three_runs(tmp_path)
    for path in map(Checkpoints(tmp_path).path, seqs):
        path.write_bytes(damage(path.read_bytes()))
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        assert fingerprint(engine) == expected
        assert "checkpoint 3" in engine.troubles[0]


def test_a_damaged_database_is_set_aside_and_the_model_kept(tmp_path):
    expected = stored_in_three_runs(tmp_path)
    (tmp_path / "store.sqlite").write_bytes(b"not a database" * 1000)
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        assert fingerprint(engine) == expected
        assert "set aside" in engine.troubles[0]
    assert (tmp_path / "damaged.sqlite").exists()


@pytest.mark.parametrize("newer", ["checkpoint", "database"])
def test_state_from_a_later_version_is_refused_untouched(tmp_path, newer):
    stored_in_three_runs(tmp_path)
    if newer == "database":
        with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        path = Checkpoints(tmp_path).path(3)
        path.write_bytes(msgpack.packb({**msgpack.unpackb(path.read_bytes()), "version": 99}))

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    with (
        pytest.raises(UserError, match="format version 99"),
        open_engine(plant.config(tmp_path), publishes=False),
    ):
        pass
    assert files() == before


def test_it_keeps_predicting_on_a_full_disk_and_then_catches_up(broker, peer, tmp_path):
    readings = plant.rows(400)
    more = '[model]\nmode = "red-pso"\n[store]\ncommit_interval_s = 0.1'
    with Daemon(tmp_path / "agent", broker.url, mqtt="window = 20", more=more) as daemon:
        daemon.start()
        peer.send(DATA, [reading for reading, _ in readings[:100]])
        daemon.wait_for(lambda status: status["predictions"] == 100)
        daemon.command("checkpoint", "save")  # These rows now wait on disk.
        unlimited = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, unlimited[1]))
        for reading, _ in readings[100:]:
            peer.send(DATA, reading)
        peer.send(LABEL, [{"id": reading["id"], "label": label} for reading, label in readings])
        status = daemon.wait_for(lambda status: status["labels_learned"] == 300)
        assert status["predictions"] == 400
        assert "disk has failed" in status["warnings"][0]
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, unlimited)
        daemon.wait_for(lambda status: status["labels_learned"] == 400)
        daemon.command("learning", "resume")  # Any command commits.
        daemon.kill()
        daemon.start()
        status = daemon.status()
    assert (status["predictions"], status["model"]["learned"], status["dropped"]) == (400, 400, 0)


@pytest.mark.parametrize(("with_ids", "per_message"), [(True, 1), (False, 1), (True, 20)])
def test_kills_and_broker_restarts_lose_nothing(mosquitto, tmp_path, with_ids, per_message):
    shape = {"with_ids": with_ids, "per_message": per_message}
    result = ordeal(tmp_path, readings=3_000, kills=4, restarts=1, seed=1, **shape)
    assert result == {"unanswered": 0, "with_two_ids": 0, "predictions": 3_000, "learned": 3_000}


def test_a_flipped_bit_in_a_waiting_row_costs_only_that_row(tmp_path):
    messages = packets(20, delay=20)
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        engine.handle(messages[:20])
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database, database:
        database.execute("UPDATE waiting SET body = x'c1' WHERE seq = 5")
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        engine.handle(messages[20:])
        assert engine.pipeline.learner.learned == 19


def test_damage_that_shows_only_later_costs_nothing_that_was_learned(tmp_path):
    stored_in_three_runs(tmp_path)
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database:
        query = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = ?"
        page, size = database.execute(query, ["waiting_by_key"]).fetchone()
    with (tmp_path / "store.sqlite").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    with (
        pytest.raises(UserError, match="set aside"),
        open_engine(plant.config(tmp_path), publishes=False) as engine,
    ):
        engine.handle([plant.message(*each) for each in plant.traffic(50, 5, seed=1)[:-2]])
        expected = fingerprint(engine)
        assert not engine.commit("test").result()
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        assert fingerprint(engine) == expected
        assert engine.commit("test").result()


def test_a_message_on_which_the_agent_keeps_failing_is_rejected(tmp_path, monkeypatch):
    run = Learner.run

    def faulty(learner, steps):
        assert not any("poison" in unpacked(fields) for fields, *_ in steps.entries)
        return run(learner, steps)

    def start_and_handle(dup):
        with open_engine(plant.config(tmp_path), publishes=False) as engine:
            batch = [
                plant.message(DATA, {name: 1}, packet_id=number, dup=dup)
                for number, name in enumerate(["a", "poison", "b"], 1)
            ]
            return len(engine.handle(batch).predictions), engine.store.totals["rejected"]

    monkeypatch.setattr(Learner, "run", faulty)
    for dup in (False, True):
        with pytest.raises(AssertionError):
            start_and_handle(dup)
    assert start_and_handle(dup=True) == (2, 1)


def test_rows_of_several_shapes_come_back_from_the_journal_and_the_disk(tmp_path):
    wide, narrow = plant.traffic(300, 100, width=5), plant.traffic(300, 100, 1, "p2", width=2)
    for _, payload in narrow[::3]:
        if "a" in payload:
            payload["gear"] = "low"
    traffic = [
        each for at in range(0, 600, 5) for part in (wide, narrow) for each in part[at : at + 5]
    ]
    messages = [plant.message(*each) for each in traffic]
    with open_engine(plant.config(tmp_path / "live"), publishes=False) as engine:
        for start in range(0, 900, 100):
            engine.handle(messages[start : start + 100])
            engine.commit("test" if start == 600 else None).result()
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")
        engine.handle(messages[900:])
        expected = fingerprint(engine)
    with open_engine(plant.config(tmp_path / "crashed"), publishes=False) as engine:
        engine.handle(messages[800:])
        assert fingerprint(engine) == expected
        assert engine.pipeline.learner.learned == 600


def arrays(count, delay, width=4):
    """Return arrays of ten readings, and of their labels `delay` arrays later."""
    rows, messages = plant.rows(10 * count, width=width), []
    for step in range(count + delay):
        if some := rows[10 * step :][:10]:
            messages.append(plant.message(DATA, [reading for reading, _ in some]))
        if step >= delay:
            late = rows[10 * (step - delay) :][:10]
            messages.append(plant.message(LABEL, [{"id": r["id"], "label": y} for r, y in late]))
    return messages


@pytest.mark.parametrize("delay", [0, 3, 4, 5, 20])
def test_a_label_is_replayed_however_long_ago_its_row_came(tmp_path, delay, monkeypatch):
    for module in (citing, recorder):
        monkeypatch.setattr(module, "REACH_ROWS", 50)
    with open_engine(plant.config(tmp_path / "live"), publishes=False) as engine:
        for number, message in enumerate(arrays(80, delay)):
            engine.handle([message])
            if number % 7 == 0:
                engine.commit("test" if number == 70 else None).result()
            if number == 100:
                engine.handle([plant.message(DATA, {"a": "low"})])
        engine.commit().result()
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")
        expected = fingerprint(engine)
    with open_engine(plant.config(tmp_path / "crashed"), publishes=False) as engine:
        assert fingerprint(engine) == expected


def test_a_label_that_comes_soon_does_not_put_its_row_in_the_journal_again(tmp_path):
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        messages = arrays(30, delay=1, width=16)
        engine.handle(messages[:19])
        engine.commit().result()
        before = engine.store.journal.end
        engine.handle(messages[19:])
        engine.commit().result()
        assert engine.pipeline.learner.learned == 300
        assert engine.store.journal.end - before < 1.6 * 200 * 16 * 8


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_damaged_record_costs_only_its_own_rows(tmp_path, with_ids):
    rows = plant.rows(300)
    with open_engine(plant.config(tmp_path / "live"), publishes=False) as engine:
        for start in range(0, 300, 10):
            readings, labels = zip(*rows[start : start + 10], strict=True)
            for reading in () if with_ids else readings:
                del reading["id"]
            answers = engine.handle([plant.message(DATA, readings)]).predictions
            if start == 100:
                engine.commit().result()  # This record will be damaged.
            named = [{"id": a.id, "label": y} for a, y in zip(answers, labels, strict=True)]
            engine.handle([plant.message(LABEL, named)])
            if start == 90:
                engine.commit().result()
        engine.commit().result()
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    with closing(sqlite3.connect(tmp_path / "crashed" / "store.sqlite")) as database, database:
        database.execute(
            """UPDATE journal SET checksum = 0
            WHERE position = (SELECT min(position) FROM journal WHERE position > 0)"""
        )
    with open_engine(plant.config(tmp_path / "crashed"), publishes=False) as engine:
        assert "damaged and was skipped" in engine.troubles[0]
        assert engine.pipeline.learner.learned == (290 if with_ids else 300)


def test_a_checkpoint_in_the_middle_of_a_file_keeps_its_window(tmp_path):
    def config(name):
        return plant.config(tmp_path / name, window={"features": [{"lags": [1, 2]}]})

    history = [
        Reading("p1", None, reading["time"], {"a": reading["a"], "b": reading["b"]}, label)
        for reading, label in plant.rows(200)
    ]
    with open_engine(config("live"), publishes=False) as engine:
        for part, reason in ((history[:100], "test"), (history[100:], None)):
            engine.router.read(part, plant.START + 1e6, history=True)
            engine.absorb_history()
            engine.commit(reason).result()
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")
        expected = fingerprint(engine)
    with open_engine(config("crashed"), publishes=False) as engine:
        assert fingerprint(engine) == expected


def test_short_runs_prune_the_journal_and_restores_keep_saved_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "RECALL_BYTES", 0)
    for seed in range(13):
        with open_engine(plant.config(tmp_path), publishes=False) as engine:
            engine.handle(packets(5, delay=0, seed=seed))
            assert engine.commit().result()
            assert (engine.store.journal.start > 0) == (seed > 1)
            if not seed:
                engine.commit("test").result()
                saved = execute(engine, {"command": "save"}).body()["seq"]
            else:
                execute(engine, {"command": "restore", "seq": saved}).body()
