import doctest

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
