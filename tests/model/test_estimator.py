import doctest
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from river import checks, evaluate, metrics
from support.streams import accuracy, as_rows, plain_stream, play

from redpso.model import RedPSO, estimator
from redpso.model.learner import Learner


def runs_of_a_class(count):
    states = np.arange(count) // 40 % 2
    values = np.random.default_rng(0).standard_normal((count, 3)) + states[:, None]
    return as_rows(values), states.astype(str).tolist()


@pytest.mark.parametrize("variant", ["hybrid", "red-pso3"])
def test_it_passes_rivers_checks(variant):
    model = RedPSO(variant)
    assert any("learn_many" in check.__name__ for check in checks.yield_checks(model))
    checks.check_estimator(model)


def test_the_docstring_runs():
    assert doctest.testmod(estimator) == (0, 4)


@pytest.mark.parametrize("delay", [0, 100])
def test_rivers_evaluation_gets_the_learners_accuracy(delay):
    rows, labels = runs_of_a_class(4_000)
    stream, model = zip(rows, labels, strict=True), RedPSO()
    score = evaluate.progressive_val_score(stream, model, metrics.Accuracy(), delay=delay or None)
    answers = play(Learner(), rows, labels, delay)[1]
    assert score.get() == pytest.approx(accuracy(answers[delay:], labels[delay:]), abs=0.005)
    assert (model.describe()["label_delay_rows"] > 50) == (delay > 50)


def test_frames_keep_their_index_and_their_labels_types():
    rows, labels = plain_stream(2_000)
    frame = pd.DataFrame(rows, index=range(5_000, 7_000))
    frame["gear"] = ["low", None, "high", "low"] * 500
    frame.loc[::7, "f03"] = np.nan
    truths, model = pd.Series(labels, index=frame.index) == "up", RedPSO()
    assert model.predict_many(frame[:3]).isna().all()
    assert model.predict_proba_many(frame[:3]).shape == (3, 0)
    model.learn_many(frame[:1_500], truths[:1_500])
    assert (model.predict_many(frame[1_500:]) == truths[1_500:]).mean() > 0.96
    assert set(model.predict_proba_many(frame[1_500:])) == {False, True}


def test_names_need_not_be_text():
    model = RedPSO()
    for at in range(200):
        model.learn_one({0: at % 2, ("a", 1): 0.5, "b": True}, at % 2)
    assert [model.predict_one({0: at, ("a", 1): 0.5, "b": True}) for at in (0, 1)] == [0, 1]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="variant is 'best'"):
        RedPSO("best")
    with pytest.raises(ValueError, match="a label is None"):
        RedPSO().learn_one({"a": 1}, None)


def test_rows_whose_hashes_clash_get_their_own_answers():
    model = RedPSO()
    for gear in np.random.default_rng(0).choice([-1, -2], 200).tolist():
        model.learn_one({"gear": gear, "mode": "auto"}, gear)
    assert [model.predict_one({"gear": gear, "mode": "auto"}) for gear in (-1, -2)] == [-1, -2]


def test_a_refused_frame_leaves_no_trace_and_a_trained_model_can_be_cloned():
    model, frame = RedPSO(), pd.DataFrame({"a": [0.0, 1.0] * 100})
    with pytest.raises(ValueError, match="a label is"):
        model.learn_many(frame[:2], pd.Series(["high", None]))
    frame["count"], frame["day"] = pd.array([1, None] * 100, "Int64"), pd.Timestamp("2026-01-01")
    model.learn_many(frame, pd.Series(["low", "high"] * 100))
    twin = model.clone(include_attributes=True)
    assert twin.predict_proba_one({"a": 1.0})["high"] > 0.5


def test_a_category_that_is_only_there_in_a_fault_is_learned():
    rng, model, right = np.random.default_rng(0), RedPSO(), []
    for is_fault in (rng.random(600) < 0.5).tolist():
        row = {"a": rng.random()} | ({"error": "E1"} if is_fault else {})
        right.append(model.predict_one(row) == is_fault)
        model.learn_one(row, is_fault)
    assert np.mean(right[200:]) > 0.98


def repeating_rows(count):
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random(count) < 0.01) % 2
    flags = states[:, None] ^ (rng.random((count, 3)) < 0.2)
    return [dict(zip("abc", row, strict=True)) for row in flags.tolist()], states.tolist()


@pytest.mark.parametrize(("delay", "every"), [(300, 1), (0, 1), (0, 10)])
def test_it_sees_the_delay_when_rows_repeat_and_names_change_order(delay, every):
    rows, labels = repeating_rows(3_000)
    model = RedPSO()
    for at, row in enumerate(rows):
        model.predict_one(row)
        if at >= delay and at % every == 0:
            model.learn_one(dict(reversed(rows[at - delay].items())), labels[at - delay])
    assert model.describe()["label_delay_rows"] == pytest.approx(delay, abs=1)


def test_a_stray_label_among_repeating_rows_does_no_lasting_harm():
    rows, labels = repeating_rows(3_000)
    model = RedPSO()
    for at, row in enumerate(rows):
        model.predict_one(row)
        for late in [at - 300] * (at >= 300) + [0, 1, 2] * (at == 500):
            model.learn_one(rows[late], labels[late])
    assert model.describe()["label_delay_rows"] == pytest.approx(300, abs=50)


def test_a_pickle_knows_its_predictions_in_another_process(tmp_path):
    model = RedPSO()
    model.learn_one({"a": -1.0, "gear": "low"}, "ok")
    model.predict_many(pd.DataFrame({"a": np.arange(200.0), "gear": "low"}))
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    script = """import pickle, sys
model = pickle.load(open(sys.argv[1], "rb"))
model.learn_one({"a": 0.0, "gear": "low"}, "ok")
print(model.describe()["label_delay_rows"])"""
    command = [sys.executable, "-c", script, tmp_path / "model"]
    model.learn_one({"a": 0.0, "gear": "low"}, "ok")
    assert float(subprocess.check_output(command)) == model.describe()["label_delay_rows"] > 0


def test_the_gaps_of_pandas_are_missing():
    model = RedPSO()
    model.predict_one({"a": 1.0, "b": 2.0, "c": 3.0})
    model.learn_one({"a": pd.NA, "b": 2.0, "c": pd.NaT}, "ok")
    assert list(model.describe()["feature_reliance"]) == ["b"]
    with pytest.raises(ValueError, match="leave out the rows"):
        model.learn_one({"b": 1.0}, pd.NA)


def test_the_mode_can_be_changed():
    model = RedPSO()
    model.mutate({"mode": "red2"})
    assert model.describe()["mode"] == model.clone().mode == "red2"
