"""The situations that the default variant is built for."""

import numpy as np
import pytest
from support.streams import (
    accuracy,
    as_rows,
    ask,
    events,
    plain_stream,
    play,
    teach,
    through_msgpack,
)

from redpso.model.learner import Learner, Steps


def play_table(learner, values, labels, delay):
    columns = {f"f{at:02}": column for at, column in enumerate(values.T)}
    rows, lessons = zip(*events(list(labels), delay), strict=True)
    return learner.run_table(columns, np.array(rows), lessons)


@pytest.mark.parametrize("counter", [False, True])
def test_a_rare_fault_is_found_when_it_returns(counter):
    labels = np.array(["ok"] * 2_000 + ["fault"] * 300 + ["ok"] * 25_000 + ["fault"] * 300, object)
    values = np.random.default_rng(0).standard_normal((len(labels), 8))
    values[labels == "fault", :3] += 2.5
    if counter:
        values[:, 7] = np.arange(len(labels))
    learner = Learner()
    alarms = np.array(play_table(learner, values, labels, 1_000).labels) == "fault"
    assert alarms[-300:].mean() >= 0.85
    assert alarms[3_300:-300].mean() <= 0.01
    assert learner.describe()["counters"] == ["f07"] * counter
    assert learner.describe()["label_delay_rows"] == pytest.approx(1_000, abs=2)


def test_it_follows_the_features_that_matter():
    values = np.random.default_rng(0).random((20_000, 40))
    a, b, c, d = np.vstack([values[:10_300, :4], values[10_300:, 20:24]]).T > 0.5
    labels, learner = (a & b | c & d).astype(str).astype(object), Learner()
    assert accuracy(play_table(learner, values, labels, 0).labels, labels) > 0.97
    assert set(list(learner.describe()["feature_reliance"])[:4]) == {"f20", "f21", "f22", "f23"}


def test_it_finds_features_that_tell_nothing_one_at_a_time():
    values = np.random.default_rng(0).random((16_000, 40))
    a, b, c, d = np.vstack([values[:8_100, :4], values[8_100:, 20:24]]).T
    labels = ((a + b > 1) ^ (c + d > 1)).astype(str).astype(object)
    answers = play_table(Learner(), values, labels, 0).labels
    assert accuracy(answers[9_500:], labels[9_500:]) > 0.97


@pytest.mark.parametrize(
    "rule",
    [
        lambda a, b, c, d: a * a + b * b + c * c + d * d < 1.3,
        lambda a, b, c, d: a * b * c > 0,
        lambda a, b, c, d: a * b * c * d > 0,
        lambda a, b, c, d: np.sin(np.pi * (a + b)) > (c - d) / 2,
        lambda a, b, c, d: np.digitize(a * b + c + d, [-0.5, 0.5]),
    ],
    ids=["sphere", "parity of three", "parity of four", "stripes", "three classes"],
)
def test_it_learns_a_curved_rule_on_few_of_many_features(rule):
    values = np.random.default_rng(0).uniform(-1, 1, (10_000, 40))
    labels = rule(*values[:, 10:14].T).astype(str).astype(object)
    answers = play_table(Learner(), values, labels, 0).labels
    assert accuracy(answers[6_000:], labels[6_000:]) > 0.98


def test_wrong_labels_do_not_spoil_a_curved_rule():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((10_000, 40))
    truths = (values[:, :3] ** 2).sum(axis=1) < 2.4
    labels = (truths ^ (rng.random(10_000) < 0.1)).astype(str).astype(object)
    answers = play_table(Learner(), values, labels, 0).labels
    assert accuracy(answers[6_000:], truths[6_000:].astype(str)) > 0.97


def test_it_notices_a_new_rule_for_a_rare_class():
    values = np.random.default_rng(0).random((14_000, 40))
    products = np.vstack([values[:9_000, :4], values[9_000:, 20:24]]).prod(axis=1)
    labels = (products > 0.15).astype(str).astype(object)
    answers = play_table(Learner(), values, labels, 0).labels
    assert accuracy(answers[11_000:], labels[11_000:]) > 0.99


def test_strong_features_do_not_hide_weak_ones():
    values = np.random.default_rng(0).standard_normal((16_000, 40))
    score = values[:, :12] @ (1 / np.arange(1, 13)) + values[:, 0] * values[:, 1]
    labels = (score > 0).astype(str).astype(object)
    answers = play_table(Learner(), values, labels, 0).labels
    assert accuracy(answers[8_000:], labels[8_000:]) > 0.95


def test_gated_members_survive_restoring():
    values = np.random.default_rng(0).random((4_500, 40))
    a, b = np.vstack([values[:2_100, :2], values[2_100:, 20:22]]).T
    labels = (a > b).astype(str).astype(object)
    labels[3_300:][a[3_300:] > 0.9] = "late class"
    stream = as_rows(values), labels.tolist()
    learner, _, expected = play(Learner(), *stream)
    assert sum(learner.snapshot()["members"]["gates"]) < 10
    assert learner.snapshot()["polynomial"]
    assert play(Learner(threads=2), *stream)[2] == expected
    cuts = range(333, 9_000, 777)
    assert play(Learner(), *stream, cuts=cuts, between=through_msgpack)[2] == expected


def test_no_change_is_per_source_and_is_dropped_when_labels_stop():
    rng, learner, steps, truths = np.random.default_rng(0), Learner(), Steps(), []
    for at in range(3_000):
        for source, phase in (("a", 0), ("b", 1)):
            state = (at // 100 + phase) % 2
            row = {"weak": state + rng.normal(), "noise": rng.normal()}
            steps.learn(row, str(state), source, steps.predict(row, source))
            truths.append(str(state))
    assert accuracy(learner.run(steps).labels, truths) > 0.97
    ask(learner, [{"weak": rng.normal(), "noise": 0.0} for _ in range(60)], "a")
    clear_cases = [{"weak": 3.0, "noise": 0.0}, {"weak": -2.0, "noise": 0.0}]
    assert ask(learner, clear_cases, "a") == ["1", "0"]


def test_a_frozen_model_keeps_to_the_decisive_feature():
    rng = np.random.default_rng(0)
    busy = np.arange(14_000) // 300 % 3 == 0
    follower = np.convolve(busy, np.full(20, 0.05))[:14_000] + 0.1 * rng.standard_normal(14_000)
    follower[6_000:] += 1.5
    light = 5 * busy + rng.random(14_000)
    rows, labels = as_rows(np.column_stack([light, follower, -follower])), busy.astype(str).tolist()
    learner, _, _ = play(Learner(), rows[:6_000], labels[:6_000], 300, ranges=range(6_000))
    assert accuracy(ask(learner, rows[6_000:]), labels[6_000:]) > 0.98


def test_a_long_range_of_one_class_costs_the_others_little():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=12_000)
    rows = as_rows(rng.standard_normal((12_000, 4)) + 2 * np.eye(4)[labels])
    learner = Learner()
    teach(learner, rows[:6_000], labels[:6_000].astype(str).tolist())

    def recalls():
        answers = np.array(ask(learner, rows[6_000:]), int)
        return np.array([(answers[labels[6_000:] == label] == label).mean() for label in range(4)])

    before = recalls()
    long_range = as_rows(rng.standard_normal((2_000, 4)) + 2 * np.eye(4)[0])
    teach(learner, long_range, ["0"] * 2_000, rehearse=True)
    assert (before - recalls()).max() < 0.07


def test_modes_switch_both_ways_without_retraining():
    learner = Learner()
    teach(learner, *plain_stream(3_000))
    for seed, mode in enumerate(["red2", "red-pso", "red2"], 1):
        learner.mode = mode
        rows, labels = plain_stream(4_500, seed)
        answers = play(learner, rows, labels, 10)[1]
        assert accuracy(answers[:300], labels[:300]) > 0.93
        assert (learner.describe()["member_weights"]["network"] == 0) == (mode == "red2")


@pytest.mark.parametrize("variant", ["hybrid", "red-pso3"])
def test_confidence_matches_accuracy(variant):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((15_000, 4))
    labels = (values[:, 0] + rng.standard_normal(15_000) > 0).astype(str).astype(object)
    answers = play_table(Learner(variant), values, labels, 0)
    confidence, right = answers.probabilities.max(axis=1), np.array(answers.labels) == labels
    gaps = np.bincount((10 * confidence).astype(int), right - confidence)
    assert np.abs(gaps).sum() / len(labels) < 0.02


def test_threads_change_nothing_when_a_new_class_ends_the_polynomial():
    values = np.random.default_rng(0).random((24, 4_000))
    columns = {f"c{at:02}": column for at, column in enumerate(values)}
    labels = (values[0] * 8).astype(int).astype(str).tolist()
    labels[3_600] = "new"
    steps = np.arange(4_000).repeat(2), [step for label in labels for step in (None, label)]
    one, two = (Learner(threads=threads).run_table(columns, *steps) for threads in (1, 2))
    assert np.array_equal(one.probabilities, two.probabilities)
