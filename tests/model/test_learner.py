"""What every variant promises, whatever it is fed and however."""

import json
import subprocess
import sys

import numpy as np
import pytest
from support.streams import (
    accuracy,
    ask,
    events,
    messy_stream,
    plain_stream,
    play,
    teach,
    through_msgpack,
)

from redpso.model.learner import Learner, Steps
from redpso.model.schema import CLASSES_MAX, Schema
from redpso.model.trees import DEPTH_MAX
from redpso.model.variants import MODES, VARIANTS
from redpso.sensors.packing import packed

both = pytest.mark.parametrize("variant", ["hybrid", "red-pso3"])


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_answers_from_the_first_label_and_learns(variant):
    rows, labels = plain_stream(3_000)
    learner, answers, probabilities = play(Learner(variant), rows, labels)
    assert answers[:2] == [None, labels[0]]
    assert accuracy(answers[2_000:], labels[2_000:]) > 0.75
    assert [learner.classes[np.argmax(row)] for row in probabilities[1:]] == answers[1:]
    assert [sum(row) for row in probabilities[1:]] == pytest.approx([1] * 2_999)
    assert json.loads(json.dumps(learner.describe()))["blocks"] == 2


@both
@pytest.mark.parametrize(("mode", "features"), [("red-pso", 5), ("red-pso", 37), ("red2", 12)])
def test_cutting_runs_and_restoring_change_nothing(variant, mode, features):
    stream = messy_stream(5_500, features, features)
    cuts = sorted([*range(1, 40), *np.random.default_rng(0).integers(10_000, size=25).tolist()])
    options = {"delay": 70, "ranges": range(4_000, 4_700)}
    results = []
    for how in ({}, {"cuts": cuts}, {"cuts": cuts, "between": through_msgpack}):
        learner = Learner(variant, seed=3)
        learner.mode = mode
        learner, _, probabilities = play(learner, *stream, **options, **how)
        results.append((probabilities, learner.snapshot()))
    assert results[0] == results[1] == results[2]


@both
def test_runs_of_one_step_give_what_one_long_run_does(variant):
    stream = messy_stream(1_300)
    single = play(Learner(variant), *stream, cuts=range(1, 2_599))
    assert single[2] == play(Learner(variant), *stream)[2]


@both
@pytest.mark.parametrize("delay", [0, 300])
def test_a_table_gives_what_its_rows_do(variant, delay):
    rows, labels = messy_stream(3_000)
    columns = {
        name: np.array([row.get(name) for row in rows], float)
        for name in rows[-1].keys() - {"gear"}
    }
    columns["gear"] = np.array([row["gear"] for row in rows], object)
    learner = Learner(variant)
    step_rows, step_labels = zip(*events(labels, delay), strict=True)
    answers = learner.run_table(columns, np.array(step_rows), step_labels)
    expected, expected_answers, _ = play(Learner(variant), rows, labels, delay)
    assert answers.labels == expected_answers
    assert learner.snapshot() == expected.snapshot()


@both
def test_the_seed_alone_decides_and_threads_do_not(variant):
    stream = messy_stream(2_500, features=20)
    expected = play(Learner(variant, seed=1), *stream)[2]
    assert play(Learner(variant, seed=1, threads=2), *stream)[2] == expected
    assert play(Learner(variant, seed=2), *stream)[2] != expected


def test_threads_change_nothing_in_a_wide_table():
    values = np.random.default_rng(0).standard_normal((200, 4_500))
    columns = {f"f{at:03}": column for at, column in enumerate(values)}
    rows, labels = zip(*events((values[0] > values[-1]).astype(str).tolist(), 0), strict=True)
    one, three = (Learner(threads=n).run_table(columns, np.array(rows), labels) for n in (1, 3))
    assert one.tickets == three.tickets


def test_tickets_brought_to_a_table_count_as_its_own():
    rows, labels = plain_stream(1_500)
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    step_rows, lessons = map(np.array, zip(*events(labels, 200), strict=True))
    whole, halves = Learner(), Learner()
    whole.run_table(columns, step_rows, lessons)
    first = halves.run_table(columns, step_rows[:1_400], lessons[:1_400])
    tickets = dict(enumerate(first.tickets)) | {-1: b"", 9_999: b"of no row"}
    halves.run_table(columns, step_rows[1_400:], lessons[1_400:], tickets=tickets)
    assert halves.snapshot() == whole.snapshot()


@pytest.mark.parametrize("value", ["low", "high", "new", "", None, 2.0, "2", True])
@pytest.mark.parametrize("field", ["gear", "rms", "speed"])
def test_the_quick_way_of_packing_a_row_agrees_with_the_general_one(field, value):
    schema, usual = Schema(), {"gear": "low", "rms": 1.0, "speed": 2}
    for row in (usual, {"gear": "high", "speed": "low"}):
        schema.adopt_fields(row)
    assert schema.pack_usual(usual) == schema.pack(usual)
    row = usual | {field: value}
    assert schema.pack_usual(row) in (None, schema.pack(row))


@both
@pytest.mark.parametrize("delay", [0, 400])
def test_changing_future_labels_changes_no_earlier_prediction(variant, delay):
    rows, labels = messy_stream(3_000)
    changed = labels[:1_900] + ["unheard of", "up"] * 550
    before, after = (play(Learner(variant), rows, own, delay)[2] for own in (labels, changed))
    first_to_know = 1_900 + max(delay, 1)
    assert before[:first_to_know] == after[:first_to_know]
    assert before[first_to_know] != after[first_to_know]


@both
@pytest.mark.parametrize("mode", MODES)
def test_fields_may_come_and_go(variant, mode):
    learner = Learner(variant)
    learner.mode = mode
    teach(learner, [{}, {"a": None}, {"a": 1.0}, {}], "xyxy")
    rows, labels = plain_stream(7_000)
    teach(learner, rows, labels)
    test, truths = plain_stream(500, seed=1)
    before = accuracy(ask(learner, test), truths)
    teach(
        learner,
        [{"f00": row["f00"], "f01": row["f01"], "new": 1.0} for row in rows[:50]],
        labels[:50],
    )
    assert accuracy(ask(learner, test), truths) > before - 0.05 > 0.6
    assert ask(learner, [{}])[0] in learner.classes


def test_a_late_field_is_adopted():
    learner = Learner()
    teach(learner, *plain_stream(2_500))
    rows, _ = plain_stream(4_000, seed=1)
    labels = np.random.default_rng(0).choice(["up", "down"], 4_000).tolist()
    rows = [row | {"door": label} for row, label in zip(rows, labels, strict=True)]
    assert accuracy(play(learner, rows, labels)[1][-500:], labels[-500:]) > 0.99


@both
def test_junk_in_a_numeric_field_costs_under_a_point(variant):
    rows, labels = plain_stream(6_000)
    clean = accuracy(play(Learner(variant), rows, labels)[1], labels)
    junk = ["unavailable", None, float("nan"), float("inf"), 1e300, -1e300, "0.3", 10**400]
    for at in [*range(8), *range(2_000, 2_008)]:
        rows[at]["f00"] = junk[at % 8]
    assert accuracy(play(Learner(variant), rows, labels)[1], labels) > clean - 0.01


def test_a_wild_but_finite_value_does_not_spoil_the_hybrid():
    rows, labels = plain_stream(3_000)
    rows[0]["f00"] = rows[1_500]["f01"] = -1e15
    assert accuracy(play(Learner(), rows, labels)[1][2_000:], labels[2_000:]) > 0.97


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_do_not_matter(unit):
    rows, labels = plain_stream(2_000)
    rows = [{name: unit * (value + 50) for name, value in row.items()} for row in rows]
    assert accuracy(play(Learner(), rows, labels)[1][-500:], labels[-500:]) > 0.96


@both
def test_an_identifier_is_set_aside_and_named(variant):
    rows, labels = plain_stream(2_000)
    learner = Learner(variant)
    teach(learner, [row | {"uuid": f"id-{at}"} for at, row in enumerate(rows)], labels)
    assert learner.describe()["set_aside"] == ["uuid"]
    assert len(learner.snapshot()["schema"]["columns"]) < 20


@both
def test_depth_stays_capped_on_a_rising_feature(variant):
    count = 40_000
    learner, labels = Learner(variant), [str(at // 150 % 2) for at in range(count)]
    learner.run_table({"time": np.arange(float(count))}, np.arange(count), labels)
    depths = np.frombuffer(learner.snapshot()["forest"]["trees"]["nodes"]["depth"], np.uint16)
    assert 0 < depths.max() <= DEPTH_MAX
    rows = [{"time": float(at)} for at in range(0, count, 97)]
    assert ask(through_msgpack(learner), rows) == ask(learner, rows)


@both
def test_the_trees_stay_within_the_memory_limit(variant):
    rows, labels = messy_stream(6_000, features=10)
    learner, answers, _ = play(
        Learner(variant, memory_mb=0.2), rows, labels, cuts=[5_000, 9_000], between=through_msgpack
    )
    assert learner.describe()["tree_bytes"] <= 0.21 * 2**20
    assert learner.describe()["overflow"]["memory"] > 0
    assert accuracy(answers[1_000:2_000], labels[1_000:2_000]) > 0.7


def test_classes_past_the_limit_are_counted():
    learner, count = Learner(), CLASSES_MAX + 5
    teach(learner, [{"a": float(at)} for at in range(count)], [str(at) for at in range(count)])
    assert (learner.learned, learner.describe()["overflow"]["classes"]) == (CLASSES_MAX, 5)


@both
def test_foreign_tickets_are_harmless(variant):
    rows, labels = plain_stream(4_000)
    rng, learner, steps = np.random.default_rng(0), Learner(variant), Steps()
    steps.predict(rows[0])
    (genuine,) = learner.run(steps).tickets
    steps = Steps()
    for at, (row, label) in enumerate(zip(rows, labels, strict=True)):
        forged = genuine[:4] + rng.bytes(2) + genuine[6:8] + rng.bytes(len(genuine) - 8)
        steps.learn(row, label, ticket=[b"", rng.bytes(len(genuine)), forged, 99, -1][at % 5])
    learner.run(steps)
    test, truths = plain_stream(500, seed=1)
    assert accuracy(ask(learner, test), truths) > 0.75


def test_the_learner_needs_neither_river_nor_pandas_and_compiles_nothing_late():
    script = """
import gc, sys
sys.modules["river"] = sys.modules["pandas"] = None
from numba.core.dispatcher import Dispatcher
from redpso.model.learner import Learner, warm_up
from support.streams import messy_stream, play, through_msgpack

def compiled():
    kernels = [item for item in gc.get_objects() if isinstance(item, Dispatcher)]
    return {kernel: len(kernel.signatures) for kernel in kernels if kernel.stats.cache_path}

def switched(learner):
    learner = through_msgpack(learner)
    learner.mode = "red2" if learner.mode == "red-pso" else "red-pso"
    return learner

warm_up()
before = compiled()
for variant in ("hybrid", "red1"):
    options = {"cuts": [1, 2, 900, 5000], "between": switched, "ranges": range(900, 1200)}
    play(Learner(variant), *messy_stream(4500), 20, **options)
wide = [{f"f{at}": float(row * (at + 7) ** 3 % 101) for at in range(30)} for row in range(600)]
play(Learner(), wide, [str(row["f0"] > 50) for row in wide])
assert compiled() == before, (before, compiled())
"""
    tests = __file__.rsplit("/", 2)[0]
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tests)


def test_a_row_with_nothing_known_is_marked_blind():
    learner, steps = Learner(), Steps()
    steps.learn({"a": 1.0, "b": 2.0}, "x")
    for row in ({"beat": 1.0}, {"a": None, "b": float("nan")}, {"b": 1.0}):
        steps.predict(row)
    assert learner.run(steps).blind == [True, True, False]
    table = learner.run_table({"b": np.array([np.nan, 1.0])}, np.arange(2), [None, None])
    assert table.blind == [True, False]


def test_packed_rows_of_any_shape_count_as_named_ones():
    rng = np.random.default_rng(0)
    named, tight = Steps(), Steps()
    for number in range(1_500):
        names = rng.permutation(list("zyxab"))[: rng.integers(1, 2 + min(4, number // 50))]
        row = {str(name): None if rng.random() < 0.1 else rng.normal() for name in names}
        row |= [{}, {"never": None}, {"gear": "low"}, {"gear": None}][number % 4]
        for steps, fields in ((named, row), (tight, packed(row))):
            steps.learn(fields, str((row.get("z") or 0) > 0), ticket=steps.predict(fields))
    assert np.array_equal(Learner().run(named).probabilities, Learner().run(tight).probabilities)
