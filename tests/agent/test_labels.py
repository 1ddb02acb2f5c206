"""How labels find their rows, and how long rows wait."""

import random
import shutil
import time
from itertools import pairwise

import pytest
from support import plant
from support.daemon import DATA, LABEL

from redpso.agent.core import router
from redpso.agent.core.commands import execute
from redpso.agent.core.engine import open_engine
from redpso.agent.core.status import engine_status
from redpso.agent.inputs import SessionOpened
from redpso.sensors.packing import unpacked
from redpso.state import waiting

DAY_S = 86_400


@pytest.fixture
def engine(tmp_path):
    with open_engine(plant.config(tmp_path), publishes=False) as opened:
        yield opened


@pytest.fixture
def pass_time(monkeypatch):
    real, skipped = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(skipped))
    return skipped.append


def send(engine, topic, payload, **more):
    return engine.handle([plant.message(topic, payload, **more)]).predictions


def settle(engine):
    """Commit, and do all the work that can wait."""
    more = True
    while more:
        engine.catch_up(plant.START)
        engine.commit().result()
        _, more = engine.catch_up(plant.START)


def counted(engine, *names):
    return [engine.store.totals[name] for name in names]


def stored(engine):
    return engine.store.matcher.waiting.stored.after(0, 10**9)


@pytest.mark.parametrize("seed", range(4))
def test_each_row_is_learned_once_however_its_labels_come(tmp_path, seed):
    rng = random.Random(seed)
    messages = plant.traffic(200, delay=0, seed=seed)
    messages += rng.sample(messages, 150)  # Readings and labels that are sent twice.
    rng.shuffle(messages)
    corrections = [(LABEL, {"id": f"r{seed}-{number}", "label": "other"}) for number in range(9)]
    for part in (messages[:170], messages[170:390], messages[390:], corrections):
        with open_engine(plant.config(tmp_path), publishes=False) as engine:
            engine.handle([plant.message(*each) for each in part])
    assert counted(engine, "predictions", "labels_learned", "labels_corrected") == [200, 200, 9]
    assert sum(counted(engine, "duplicates", "labels_repeated")) == 150
    assert "other" not in engine.pipeline.learner.classes


def test_a_label_is_scored_against_the_prediction_made_at_the_time(engine):
    rows = plant.rows(600)
    engine.handle([plant.message(*each) for each in plant.traffic(5, delay=0, seed=1)])
    before = engine_status(engine, 0)
    answers = send(engine, DATA, [reading for reading, _ in rows])
    engine.commit("to disk")
    send(engine, LABEL, [{"id": reading["id"], "label": label} for reading, label in rows])
    right = sum(answer.label == label for answer, (_, label) in zip(answers, rows, strict=True))
    accuracy = engine_status(engine, 0)["accuracy"]
    assert accuracy == pytest.approx((right + 4 * before["accuracy"]) / 604, abs=1e-3)


@pytest.mark.parametrize("on_disk", [False, True])
def test_an_id_belongs_to_its_source_and_its_newest_row(engine, on_disk):
    send(engine, DATA, {"id": 7, "old": 1})
    assert send(engine, DATA, {"id": "7", "old": 1}) == []
    send(engine, DATA, {"id": 7.0, "new": 1})
    send(engine, "pumps/p2/data", {"id": 7, "neighbour": 1})
    engine.commit("to disk" if on_disk else None)
    send(engine, LABEL, [{"id": "7", "label": "ok"}, {"id": 7, "label": "ok"}])
    engine.commit("to disk")
    assert [list(unpacked(row.fields)) for row in stored(engine)] == [["old"], ["neighbour"]]


def test_nothing_is_answered_until_two_classes_are_known(engine):
    assert "no reading" in engine_status(engine, 0)["learning"]["why_not"]
    send(engine, DATA, {"id": 1, "a": 1})
    send(engine, LABEL, {"id": 99, "label": "ok"})
    assert "match no row" in engine_status(engine, 0)["learning"]["why_not"]
    send(engine, LABEL, {"id": 1, "label": "ok"})
    [answer] = send(engine, DATA, {"id": 2, "a": 1})
    assert (answer.label, answer.confidence) == (None, None)
    assert answer.reason == engine_status(engine, 0)["learning"]["why_not"]
    send(engine, LABEL, {"id": 2, "label": "fault"})
    assert send(engine, DATA, {"id": 3, "a": 1})[0].label is not None
    for answer in send(engine, DATA, [{"id": 4, "a": None}, {"id": 5, "renamed": 1}]):
        assert (answer.label, "no value in a field" in answer.reason) == (None, True)
    assert counted(engine, "rows_unknown") == [2]


def test_a_range_covers_memory_disk_and_rows_still_to_come(engine):
    readings = [reading for reading, _ in plant.rows(100)]
    send(engine, DATA, readings[:30])
    send(engine, "pumps/p2/data", readings)
    engine.commit("to disk")
    send(engine, DATA, readings[30:60])
    span = {"from": plant.START + 10, "to": plant.START + 70, "label": "bearing"}
    send(engine, LABEL, span)
    assert counted(engine, "labels_learned") == [50]
    send(engine, DATA, readings[60:])
    send(engine, LABEL, [span, {**span, "label": "leak"}, {"id": "r0-20", "label": "bearing"}])
    assert counted(engine, "labels_learned", "labels_repeated", "labels_corrected") == [60, 2, 1]


def test_a_logbook_is_learned_in_slices_in_order_and_through_a_crash(tmp_path, monkeypatch):
    monkeypatch.setattr(router, "RANGE_WORK_PER_BATCH", 300)
    spans = [
        {"from": plant.START + at, "to": plant.START + at + 100, "label": f"class{at % 3}"}
        for at in range(0, 6_000, 100)
    ]
    with open_engine(plant.config(tmp_path / "first"), publishes=False) as engine:
        send(engine, DATA, [reading for reading, _ in plant.rows(6_000)])
        send(engine, LABEL, spans)
        send(engine, LABEL, {**spans[-1], "label": "too late"})
        assert counted(engine, "labels_learned") == [300] and engine.store.put_off == 58
        assert engine.catch_up(plant.START)[0].learned == 1_700
        engine.commit().result()
        shutil.copytree(tmp_path / "first", tmp_path / "crashed")
    with open_engine(plant.config(tmp_path / "crashed"), publishes=False) as engine:
        settle(engine)
        assert counted(engine, "labels_learned", "labels_corrected") == [6_000, 1]
        assert len(engine.pipeline.learner.classes) == 3 and engine.store.put_off == 0


@pytest.mark.parametrize(("huge_from", "sample"), [(100_000, 2_000), (5_000, 500)])
def test_a_long_range_is_thinned_evenly_and_leaves_nothing(engine, monkeypatch, huge_from, sample):
    monkeypatch.setattr(waiting, "HUGE_RANGE_ROWS", huge_from)
    readings = [reading for reading, _ in plant.rows(12_000)]
    send(engine, DATA, readings[:9_000])
    engine.commit("to disk")
    send(engine, DATA, readings[9_000:])
    span = "p1", plant.START + 1_000, plant.START + 11_000
    lessons = engine.store.matcher.label_range(*span, "bearing")
    times = [lesson.row.time for lesson in lessons]
    assert len(times) == sample
    assert max(b - a for a, b in pairwise(times)) <= 2.25 * 10_000 / sample
    assert times[-1] - times[0] > 10_000 - 4 * 10_000 / sample
    assert engine.store.matcher.label_range(*span, "bearing") == []
    engine.commit("to disk")
    settle(engine)
    assert engine.store.database.read("SELECT count(*) FROM waiting") == [(2_000,)]


def test_rows_expire_by_running_time_and_not_by_the_wall_clock(tmp_path, pass_time, monkeypatch):
    settings = plant.config(tmp_path, labels={"keep_days": 5})
    with open_engine(settings, publishes=False) as engine:
        send(engine, DATA, {"id": "old", "a": 1})
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + 14 * DAY_S)
    with open_engine(settings, publishes=False) as engine:
        settle(engine)
        assert counted(engine, "rows_expired") == [0]
        pass_time(3 * DAY_S)
        send(engine, DATA, {"id": "young", "a": 1})
        pass_time(2 * DAY_S)
        settle(engine)
        send(engine, LABEL, [{"id": name, "label": "ok"} for name in ("old", "young")])
        assert counted(engine, "rows_expired", "labels_unmatched", "labels_learned") == [1, 1, 1]


def test_a_label_ahead_of_its_reading_outlasts_a_stop_but_not_an_hour(
    tmp_path, pass_time, monkeypatch
):
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        send(engine, LABEL, [{"id": name, "label": "ok"} for name in ("queued", "never")])
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + DAY_S)
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        settle(engine)
        send(engine, DATA, {"id": "queued", "a": 1})
        pass_time(3_601)
        settle(engine)
        assert counted(engine, "labels_learned", "labels_unmatched") == [1, 1]


def test_at_the_size_limit_old_rows_are_thinned_evenly_per_source(tmp_path):
    with open_engine(plant.config(tmp_path, labels={"keep_mb": 1}), publishes=False) as engine:
        readings = [reading for reading, _ in plant.rows(8_000)]
        for start in range(0, 8_000, 100):
            send(engine, DATA, readings[start : start + 100])
            send(engine, "pumps/slow/data", readings[start : start + 100 : 10])
        engine.commit("to disk")
        settle(engine)
        rows, store = stored(engine), engine.store
        assert store.database.used_bytes() - store.journal.end <= 2**20
    assert len(rows) + counted(engine, "rows_thinned")[0] == 8_800
    assert 3_000 < len(rows) < 8_000
    assert sum(row.source == "slow" for row in rows) == pytest.approx(len(rows) / 11, rel=0.1)
    assert min(row.time for row in rows) < plant.START + 100


@pytest.mark.parametrize("early", [False, True])
def test_the_default_class_keeps_away_from_faults(tmp_path, pass_time, early):
    rule = {"default_class": "healthy", "default_after_days": 2, "default_margin_s": 50}
    readings = DATA, [reading for reading, _ in plant.rows(1_000)]
    label = LABEL, {"id": "r0-700", "label": "leak"}
    with open_engine(plant.config(tmp_path, labels=rule), publishes=False) as engine:
        for message in (label, readings) if early else (readings, label):
            send(engine, *message)
        send(engine, LABEL, {"from": plant.START + 100, "to": plant.START + 200, "label": "worn"})
        send(engine, LABEL, {"from": plant.START, "to": plant.START + 5, "label": "Healthy"})
        pass_time(DAY_S)
        settle(engine)
        assert counted(engine, "labels_by_default") == [0]
        pass_time(2 * DAY_S)
        settle(engine)
        spared = {row.time - plant.START for row in stored(engine)}
    assert spared == {*range(51, 100), *range(200, 250), *range(651, 750)} - {700}
    assert counted(engine, "labels_learned") == [1_000 - len(spared)]


@pytest.mark.parametrize("discard", [False, True])
def test_labels_that_are_put_off_survive_a_restart(tmp_path, discard):
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        execute(engine, {"command": "learning", "paused": True})
        engine.handle([plant.message(*each) for each in plant.traffic(500, delay=0)])
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        settle(engine)
        assert counted(engine, "predictions", "labels_learned") == [500, 0]
        execute(engine, {"command": "learning", "paused": False, "discard": discard})
        settle(engine)
    expected = [0, 500] if discard else [500, 0]
    assert counted(engine, "labels_learned", "labels_discarded") == expected


def test_a_change_of_config_keeps_the_model_unless_it_names_another(tmp_path):
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        engine.handle([plant.message(*each) for each in plant.traffic(600, delay=0)])
    features = [{"stats": ["mean"], "rows": 5}]
    with open_engine(plant.config(tmp_path, window={"features": features}), publishes=False) as one:
        rows = plant.rows(200, seed=1)
        answers = send(one, DATA, [reading for reading, _ in rows])
    assert sum(a.label == label for a, (_, label) in zip(answers, rows, strict=True)) > 160
    with open_engine(plant.config(tmp_path, model={"variant": "red1"}), publishes=False) as other:
        assert (other.pipeline.learner.variant, other.pipeline.learner.learned) == ("red1", 0)
        assert (other.recorder.newest.labels_learned, other.recorder.newest.requested) == (
            600,
            True,
        )


@pytest.mark.parametrize("on_disk", [False, True])
def test_an_id_that_is_used_again_leaves_its_old_row(tmp_path, on_disk):
    with open_engine(plant.config(tmp_path, window={"gate": "a > 0"}), publishes=False) as engine:
        for day, level in enumerate([1, 2]):
            now = plant.START + day * DAY_S
            send(engine, DATA, {"id": "slot", "time": now, "a": level})
            send(engine, DATA, {"id": "gated later", "time": now - 1, "a": 1 - day})
        engine.commit("to disk" if on_disk else None)
        send(engine, LABEL, {"from": plant.START, "to": plant.START + 1, "label": "old"})
        send(engine, LABEL, [{"id": name, "label": "new"} for name in ("slot", "gated later")])
    assert counted(engine, "labels_learned", "labels_corrected", "labels_unmatched") == [2, 0, 1]


def test_history_stays_out_of_the_live_window(tmp_path):
    settings = plant.config(tmp_path, window={"features": [{"lags": [1]}]})
    with open_engine(settings, publishes=False) as engine:
        send(engine, DATA, {"a": 1})
        history = [["p1", None, plant.START - DAY_S + n, {"a": 500.0}, "ok"] for n in range(5)]
        assert execute(engine, {"command": "train", "readings": history}).body()["learned"] == 5
        send(engine, DATA, {"a": 2})
        engine.commit("to disk")
        assert sorted(unpacked(stored(engine)[-1].fields).values()) == [1, 2]


def test_a_device_that_only_repeats_itself_is_pointed_out_and_is_not_silent(tmp_path):
    settings = plant.config(tmp_path, monitor={"alarms": {"silent_after_s": 5}})
    with open_engine(settings, publishes=False) as engine:
        for second in range(30):
            send(engine, DATA, {"id": "esp32", "door": 0}, arrived=plant.START + second)
            engine.tick(plant.START + second, flowing=True)
        status = engine_status(engine, 0)
        assert (status["predictions"], status["alarms"]["raised"]) == (1, 0)
        assert any("duplicates" in warning for warning in status["warnings"])
        engine.tick(plant.START + 40, flowing=True)
        assert engine_status(engine, 0)["alarms"]["raised"] == 1


def test_case_makes_no_new_class_and_labels_of_too_many_classes_are_counted(tmp_path):
    def teach(engine, labels):
        send(engine, DATA, [{"id": label, "a": at} for at, label in enumerate(labels)])
        send(engine, LABEL, [{"id": label, "label": label} for label in labels])

    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        teach(engine, ["worn", "Worn", "a", "A"])
    with open_engine(plant.config(tmp_path), publishes=False) as engine:
        teach(engine, ["WORN", *(f"class {number}" for number in range(130))])
        status = engine_status(engine, plant.START)
    assert status["model"]["classes"][:4] == ["worn", "a", "A", "class 0"]
    assert (status["labels_learned"], status["model"]["learned"]) == (130, 130)
    assert status["dropped"] == 5 and "more classes" in status["warnings"][0]


def test_a_range_with_a_long_stop_in_it_still_gives_a_whole_sample(engine):
    times = [*range(3_000), *range(2 * DAY_S, 2 * DAY_S + 30)]
    send(engine, DATA, [{"time": plant.START + time, "a": time % 7} for time in times])
    engine.commit("to disk")
    send(engine, LABEL, {"from": plant.START, "to": plant.START + 3 * DAY_S, "label": "worn"})
    assert counted(engine, "labels_learned", "ranges_thinned") == [2_000, 1]


def test_states_without_times_label_a_backlog_by_their_order(tmp_path):
    settings = plant.config(tmp_path, labels={"state_topic": "pumps/{source}/state"})
    state, now = "pumps/p1/state", plant.START + 3_600
    with open_engine(settings, publishes=False) as engine:
        send(engine, state, "idle", arrived=plant.START)
    queued = [SessionOpened(now, resumed=True)]
    for at, name in enumerate(["idle", "busy", "idle", "busy"]):
        rows = [{"time": plant.START + 100 * at + n + 1, "a": at % 2} for n in range(10 + at)]
        for topic, payload in ((state, name), (DATA, rows)):
            queued.append(plant.message(topic, payload, now + len(queued) / 1e3))
    with open_engine(settings, publishes=False) as engine:
        engine.handle(queued)
        taught = engine.store.matcher.ranges.label_at
        labels = [taught("p1", plant.START + 100 * at + 5) for at in range(4)]
        assert labels == ["idle", "busy", "idle", None]
        assert counted(engine, "labels_learned") == [33]


def test_a_reading_that_only_joins_a_row_does_not_take_its_id(tmp_path):
    inputs = [{"topic": f"pumps/{{source}}/{name}", "id": "id"} for name in ("data", "current")]
    settings = plant.config(tmp_path, inputs=inputs, window={"trigger": ["a"]})
    with open_engine(settings, publishes=False) as engine:
        send(engine, DATA, {"id": 5, "a": 1})
        send(engine, "pumps/p1/current", {"id": 5, "amps": 2})
        send(engine, LABEL, {"id": 5, "label": "ok"})
        assert counted(engine, "predictions", "labels_learned") == [1, 1]


def test_a_discarded_range_labels_no_later_row(engine):
    send(engine, LABEL, {"from": plant.START, "to": plant.START + 10, "label": "right"})
    execute(engine, {"command": "learning", "paused": True})
    send(engine, LABEL, {"from": plant.START + 10, "to": plant.START + 50, "label": "wrong"})
    execute(engine, {"command": "learning", "paused": False, "discard": True})
    send(engine, DATA, [reading for reading, _ in plant.rows(50)])
    assert engine.pipeline.learner.classes == ["right"]


def test_faults_in_history_keep_the_default_class_away_and_its_rows_can_be_labelled(
    tmp_path, pass_time
):
    settings = plant.config(tmp_path, labels={"default_class": "ok"})
    with open_engine(settings, publishes=False) as engine:
        days = [(0, None), (5, None), (5.5, "bearing")]
        history = [["p1", None, plant.START + DAY_S * day, {"a": day}, name] for day, name in days]
        execute(engine, {"command": "train", "readings": history})
        pass_time(22 * DAY_S)
        settle(engine)
        assert counted(engine, "labels_by_default") == [1]
        span = {"start": plant.START, "end": plant.START + 9 * DAY_S}
        reply = execute(engine, {"command": "label", "source": "p1", "label": "ok", **span})
        assert reply.body()["rows"] == 1


def test_each_file_of_history_starts_with_an_empty_window(tmp_path):
    settings = plant.config(tmp_path, window={"features": [{"lags": [1]}]})
    with open_engine(settings, publishes=False) as engine:
        for number in range(2):
            history = [["p1", None, plant.START + number, {"a": 5.0}, None]]
            execute(engine, {"command": "train", "readings": history, "is_first": True})
        engine.commit("to disk")
        assert stored(engine)[0].fields == stored(engine)[1].fields


def test_the_order_of_keys_makes_no_new_reading(engine):
    for reading in ({"id": 1, "a": 1, "gear": "low"}, {"gear": "low", "id": 1, "a": 1}):
        send(engine, DATA, reading)
    assert counted(engine, "readings", "duplicates") == [1, 1]


def test_misspelt_names_of_an_input_are_pointed_out(tmp_path):
    named = {"time": "Timestamp", "fields": ["RMS", "amps"], "valid": {"Amps": [0, 9]}}
    with open_engine(
        plant.config(tmp_path, inputs=[{"topic": "d", **named}]), publishes=False
    ) as engine:
        send(engine, "d", {"timestamp": plant.START, "rms": 1, "amps": 2})
        warnings = " ".join(engine_status(engine, plant.START + 1e6)["warnings"])
        assert [name in warnings for name in ("'Timestamp'", "'RMS'", "'Amps'", "'amps'")] == [
            1,
            1,
            1,
            0,
        ]


def test_a_forgotten_fault_still_keeps_the_default_class_away(tmp_path, pass_time):
    with open_engine(
        plant.config(tmp_path, labels={"default_class": "ok"}), publishes=False
    ) as engine:
        send(engine, DATA, [{"time": plant.START + day * DAY_S, "a": 1} for day in (0, 9)])
        starts = range(int(plant.START) + 10, int(plant.START) + 10_030, 20)
        names = ["bearing"] + ["ok"] * 500
        spans = [
            {"from": at, "to": at + 10, "label": n} for at, n in zip(starts, names, strict=True)
        ]
        send(engine, LABEL, spans)
        pass_time(22 * DAY_S)
        settle(engine)
        assert [row.time for row in stored(engine)] == [plant.START]


def test_the_parts_of_a_reading_on_several_topics_are_each_duplicates(tmp_path):
    settings = plant.config(tmp_path, inputs=[{"topic": "d/{source}/+", "id": "id"}])
    with open_engine(settings, publishes=False) as engine:
        for name in "xyzxyz":
            send(engine, f"d/p1/{name}", {"id": 1, name: 1})
        assert counted(engine, "readings", "duplicates") == [3, 3]
