import json
import random
from itertools import pairwise

import msgpack
import numpy as np
import pytest
from sklearn.metrics import accuracy_score, recall_score
from support.monitoring import CLASSES, START, monitor_with, observe, predictions_of, rows_of, score

from redpso.agent.monitoring.history import EVENTS_MAX, POINTS_MAX
from redpso.model.steps import BlockReport
from redpso.state.records import Lesson

BUSY = {"alarms": {"classes": ["fault"]}, "ask": {"budget": 0.1}}


def test_scores_agree_with_scikit_learn():
    draw = random.Random(0)
    pairs = [(draw.choice("aaabc"), draw.choice("aabc")) for _ in range(2_017)]
    monitor = monitor_with()
    score(monitor, [("a", None)] * 3)  # Rows from before the first label are not scored.
    score(monitor, pairs, delay_s=10)
    status = monitor.status()
    labels, answers = [label for label, _ in pairs], [answer for _, answer in pairs]
    assert status["accuracy"] == pytest.approx(accuracy_score(labels, answers))
    recall = recall_score(labels, answers, labels=list("abc"), average=None)
    assert status["recall"] == pytest.approx(dict(zip("abc", recall, strict=True)))
    assert status["label_delay_s"] == 10

    recent = status["recent"]
    assert recent["labels"] == 1_017
    assert recent["accuracy"] == pytest.approx(accuracy_score(labels[1_000:], answers[1_000:]))
    assert recent["no_change"] == pytest.approx(accuracy_score(labels[1_000:], labels[990:-10]))
    assert recent["majority"] == pytest.approx(labels[1_000:].count("a") / 1_017)
    assert "commonest class" in status["warnings"][0]


def test_without_labels_there_is_no_accuracy():
    status = monitor_with().status()
    assert (status["accuracy"], status["label_delay_s"], status["warnings"]) == (None, None, [])


def test_a_rise_of_errors_is_published_and_kept():
    monitor = monitor_with()
    (drift,) = score(monitor, [("a", "a")] * 2_000 + [("a", "b"), ("a", "a")] * 1_000)
    assert (drift.kind, drift.source, drift.body["signal"]) == ("drift", None, "errors")
    assert monitor.status()["drift"]["newest"][0]["text"] == drift.body["text"]
    assert [event["kind"] for event in monitor.history()["events"]] == ["drift"]


def test_a_label_sensor_that_sticks_is_warned_of():
    monitor = monitor_with()
    day = [("empty", "empty")] * 16 + [("occupied", "occupied")] * 8
    score(monitor, day * 5, step_s=3_600)
    assert monitor.status()["warnings"] == []
    score(monitor, day[-1:] * 72, step_s=3_600, at=5 * 86_400)
    (warning,) = monitor.status()["warnings"]
    assert "pump may be stuck: 'occupied'" in warning


def test_a_misspelt_alarm_class_is_warned_of():
    monitor = monitor_with(alarms={"classes": ["Bearings", "leak"]})
    score(monitor, [("bearing", "ok"), ("ok", "ok")])
    (warning,) = monitor.status()["warnings"]
    assert "'Bearings', but labels say 'bearing'" in warning


def test_asks_name_their_rows_and_leave_out_history():
    monitor = monitor_with(**BUSY)
    assert observe(monitor, rows_of([{}] * 100, age_s=86_400)) == []
    asks = observe(monitor, rows_of([{}] * 1_000))
    assert {(ask.kind, ask.source, ask.retain) for ask in asks} == {("ask", "pump", False)}
    assert 90 <= len({ask.body.id for ask in asks}) == monitor.status()["labels_asked"] <= 100


def test_history_and_status_stay_small():
    monitor = monitor_with(alarms={"classes": ["fault"]})
    score(monitor, [("a", "a")] * 60_000 + [(f"c{i}", "a") for i in range(2_000)])
    monitor.close_blocks([BlockReport(1, [[1, 2], [4]], [], 0, 0)] * 5_000)
    for source in range(1_000):
        observe(monitor, rows_of([{}] * 3, source=f"s{source}"), [0.9] * 3)
    history, status = monitor.history(), monitor.status()
    assert sum(point["labels"] for point in history["accuracy"]) == 62_000
    assert max(len(history["accuracy"]), len(history["sizes"])) <= POINTS_MAX
    assert history["sizes"][-1]["trees"] == [3, 4]
    assert sum(event["kind"] == "alarm" for event in history["events"]) == EVENTS_MAX
    assert status["alarms"]["on"] == status["alarms"]["raised"] == 1_000
    assert len(json.dumps(status)) < 10_000


def eventful_run(cuts, restart):
    draw = np.random.default_rng(0)
    values = draw.normal(size=(5_000, 3))
    values[4_000:, 0] += 8
    rows = rows_of(values)
    faults = np.repeat(draw.random(250), 20).tolist()
    lessons = []
    for row in rows:
        row.source, row.predicted = f"s{row.seq % 2}", "ok"
        row.fields["kind"] = "ab"[row.seq % 7 == 0]
        if row.seq % 11 == 0:
            del row.fields["x1"]
        lessons.append(Lesson(row, "fault" if draw.random() < row.seq // 3_000 / 2 else "ok"))
    predictions = predictions_of(rows, faults)
    monitor, notices = monitor_with(**BUSY), []
    for start, end in pairwise([0, *cuts, len(rows)]):
        notices += monitor.observe(rows[start:end], predictions[start:end], CLASSES)
        notices += monitor.score(lessons[start:end], [row.arrived for row in rows[start:end]])
        if restart:
            stored = msgpack.packb(monitor.snapshot())
            monitor = monitor_with(**BUSY)
            monitor.restore(msgpack.unpackb(stored))
    notices.sort(key=lambda notice: (notice.kind, notice.source or ""))
    return monitor, (predictions, notices, monitor.status(), monitor.history())


@pytest.mark.parametrize("seed", range(3))
def test_neither_cuts_nor_restarts_change_any_result(seed):
    _, whole = eventful_run([], restart=False)
    signals = {
        n.kind if n.kind == "ask" else n.body.get("signal") or n.body["cause"] for n in whole[1]
    }
    assert signals == {"inputs", "errors", "class", "novelty", "ask"}
    cuts = sorted(random.Random(seed).sample(range(5_000), 60))
    assert eventful_run(cuts, restart=True)[1] == whole


def places(value):
    """Yield (container, key) for the values within, passing over most of a long list."""
    keys = list(value) if isinstance(value, dict) else range(len(value))[:2]
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_a_damaged_snapshot_is_refused_or_harmless():
    snapshot = msgpack.unpackb(msgpack.packb(eventful_run([], restart=False)[0].snapshot()))
    rows = rows_of([{"x0": 1.0, "kind": "new"}] * 3, source="s0")
    refused = 0
    for container, key in list(places(snapshot)):
        sound = container[key]
        nans = b"\xff" * len(sound) if isinstance(sound, bytes) else float("nan")
        for damage in (-1, 0, 1e300, nans, [], {}):
            container[key] = damage
            monitor = monitor_with(**BUSY)
            try:
                monitor.restore(snapshot)
            except ValueError:
                refused += 1
                continue
            predictions = predictions_of(rows)
            monitor.observe(rows, predictions, CLASSES)
            score(monitor, [("ok", "ok")] * 50)
            monitor.tick(START)
            assert 0 <= predictions[-1].novelty <= 1
            json.dumps([monitor.status(), monitor.history()], allow_nan=False)
        container[key] = sound
    assert refused > 500
