"""Readings that would mislead the model, from the payload to the prediction."""

import random
from statistics import mean

import pytest
from support.plant import START, config, message

from redpso.agent.core.commands import execute
from redpso.agent.core.engine import open_engine
from redpso.agent.core.status import engine_status
from redpso.sensors.packing import unpacked

DATA = "pumps/p1/data"


def run(folder, readings):
    """Return the predicted labels and the status. A reading's `label` is learned after it."""
    with open_engine(config(folder, labels={"field": "label"}), publishes=False) as engine:
        predictions = engine.handle([message(DATA, each) for each in readings]).predictions
        return [each.label for each in predictions], engine_status(engine, START)


@pytest.mark.parametrize("names", [("energy_kwh", "seq"), ("e", "n")])
def test_the_second_fault_is_found_despite_counters(tmp_path, names):
    rng, meter, readings = random.Random(1), 0.0, []
    for at in range(5000):
        faulty = 2000 <= at < 3000 or at >= 4500
        meter += rng.random()
        reading = {
            "time": START + at,
            "rms": rng.gauss(4 * faulty, 1),
            names[0]: meter,
            names[1]: at,
        }
        readings.append(reading | ({"label": "fault" if faulty else "ok"} if at < 4000 else {}))
    labels, status = run(tmp_path, readings)
    assert mean(label == "fault" for label in labels[4500:]) > 0.9
    assert mean(label == "ok" for label in labels[4000:4500]) > 0.9
    assert names[0] in status["window"]["set_aside"]


def test_junk_values_and_ever_new_text_cost_under_a_point(tmp_path):
    rng = random.Random(2)
    clean = [{"a": rng.gauss(0, 1), "b": rng.gauss(0, 1)} for _ in range(4000)]
    for each in clean:
        each["label"] = "high" if each["a"] + each["b"] > 0 else "low"
    junk = [None, float("nan"), float("inf"), 1e300, "unavailable"]
    dirty = [
        each | {"a": junk[at // 200 % 5] if at % 200 == 0 else str(each["a"]), "note": f"n{at}"}
        for at, each in enumerate(clean)
    ]
    _, tidy = run(tmp_path / "clean", clean)
    _, untidy = run(tmp_path / "dirty", dirty)
    assert untidy["accuracy"] > tidy["accuracy"] - 0.01 > 0.9
    assert list(untidy["window"]["set_aside"]) == ["note"]


def test_an_empty_row_gets_no_label_and_a_new_field_is_adopted(tmp_path):
    rng = random.Random(3)

    def labelled(name, others):
        value = rng.gauss(0, 1)
        return {name: value, **{n: rng.random() for n in others}, "label": str(value > 0)}

    readings = [labelled("a", "bc") for _ in range(300)] + [{"a": 2.0}, {}]
    readings += [labelled("d", "a") for _ in range(3000)]
    labels, _ = run(tmp_path, readings)
    assert labels[300:302] == ["True", None]
    assert mean(a == b["label"] for a, b in zip(labels[-300:], readings[-300:], strict=True)) > 0.9


@pytest.mark.parametrize("variant", ["hybrid", "red-pso3"])
def test_the_first_labelled_rows_may_hold_no_value(tmp_path, variant):
    with open_engine(config(tmp_path, model={"variant": variant}), publishes=False) as engine:
        for number, value in enumerate([None] * 40 + [0, 1] * 150):
            reading = message("pumps/p1/data", {"id": number, "a": value})
            (answer,) = engine.handle([reading]).predictions
            engine.handle([message("pumps/p1/label", {"id": number, "label": number % 2})])
        assert answer.label == "1"


def test_an_array_whose_joined_rows_would_fill_the_memory_is_refused(tmp_path):
    with open_engine(config(tmp_path, window={"join": True}), publishes=False) as engine:
        engine.handle([message("pumps/p1/data", {f"tag{at}": 0.5 for at in range(1_000)})])
        few, many = (message("pumps/p1/data", [{"tag0": 1}] * count) for count in (20, 2_001))
        results = engine.handle([many, few])
        assert (len(results.predictions), results.cells) == (20, 20_000)
        assert "shorter arrays" in engine.intake.complaints.recent[0]["reason"]


def test_what_messages_have_shown_about_their_names_outlasts_a_restart(tmp_path):
    def names_after(*lines):
        inputs = [{"topic": "t", "format": "influx"}]
        with open_engine(config(tmp_path, inputs=inputs), publishes=False) as engine:
            decoded = engine.intake.decoder.decode("t", "\n".join(lines).encode(), False, START)
            return [name for reading in decoded.readings for name in unpacked(reading.fields)]

    first = names_after("m,asset=a,leg=x Id=0.5", "m,asset=a,leg=y Id=1.5")
    assert names_after("m,asset=a,leg=y Id=2") == first[1:] == ["m.y.Id"]


def test_a_label_without_a_source_is_for_the_only_one(tmp_path):
    inputs = [{"topic": "t", "format": "senml"}]
    pack = [{"bn": "urn:dev:mac:0024befffe804ff1:", "bt": START, "n": "rms", "v": 1}]
    span = {"from": START, "to": START + 1, "label": "ok"}
    with open_engine(config(tmp_path, inputs=inputs, labels={"topic": "l"}), publishes=False) as e:
        assert e.handle([message("t", pack), message("l", span)]).learned == 1


def test_a_counter_that_history_showed_is_one_in_the_first_live_rows(tmp_path):
    history = [["p1", None, None, {"strokes": 5.0 * at}, "ok"] for at in range(300)]
    with open_engine(config(tmp_path), publishes=False) as engine:
        execute(engine, {"command": "train", "readings": history})
        engine.handle([message("pumps/p1/data", [{"strokes": 2_000}, {"strokes": 2_007}])])
        assert unpacked(engine.store.matcher.waiting.newest("p1").fields) == {"strokes.rise": 7}


def test_many_late_categories_can_be_saved(tmp_path):
    with open_engine(config(tmp_path), publishes=False) as engine:
        rows = [{"recipe": f"r{max(0, number - 400)}", "a": number % 7} for number in range(440)]
        engine.handle([message(DATA, rows)])
    with open_engine(config(tmp_path), publishes=False) as engine:
        assert (engine.troubles, engine.recorder.newest.reason) == ([], "stop")


@pytest.mark.parametrize("high", [1, 10])
def test_a_flag_with_a_counters_name_reaches_the_model(tmp_path, high):
    with open_engine(config(tmp_path), publishes=False) as engine:
        engine.handle([message(DATA, [{"energy_saving": n // 5 % 2 * high} for n in range(48)])])
        assert unpacked(engine.store.matcher.waiting.newest("p1").fields) == {"energy_saving": high}
