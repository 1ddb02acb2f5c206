from dataclasses import replace

import numpy as np
import pytest
from river import evaluate, forest, metrics
from scipy import stats

from redpso.model.evaluation import prequential
from redpso.model.evaluation.entrants import LEARNERS
from redpso.model.evaluation.metrics import calibration_error, moving_accuracy
from redpso.model.evaluation.named import GENERATORS, named_stream
from redpso.model.evaluation.prequential import Evaluation
from redpso.model.evaluation.ranks import rank
from redpso.model.evaluation.stream import NONE, Stream
from redpso.model.variants import DEFAULT_VARIANT


def make_stream(rows=1_500, seed=0):
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(0, 3, rows)])
    labels = (values[:, 0] > 0).astype(np.int32) + (values[:, 3] == 2)
    values[rng.random(rows) < 0.05, 1] = np.nan
    return Stream("made", list("abcd"), values, labels, list("xyz"), {3: list("LMH")})


def labelled(labels, sources=None):
    codes = np.array(labels, np.int32)
    sources = sources and np.array(sources, np.int32)
    return Stream("made", ["a"], np.zeros((len(codes), 1)), codes, list("xyz"), sources=sources)


@pytest.mark.parametrize(
    ("delay", "answers"),
    [(0, [NONE, 0, 1, 2, 2]), (1, [NONE, 0, 1, 2, 2]), (2, [NONE, NONE, 0, 1, 2])],
)
def test_a_row_is_predicted_from_the_labels_that_have_arrived(delay, answers):
    run = Evaluation(labelled([0, 1, 2, 2, 2]), delay).run("no-change")
    assert run.answers.tolist() == answers
    assert run.scored_rows.tolist() == list(range(delay, 5))


def test_no_answer_is_wrong_and_a_row_without_a_label_is_not_scored():
    assert Evaluation(labelled([1, 1, NONE, 1, 1])).run("majority").scores.accuracy == 3 / 4


def test_no_change_follows_each_source():
    run = Evaluation(labelled([0, 1, 0, 1], sources=[0, 1, 0, 1])).run("no-change")
    assert run.answers.tolist() == [NONE, NONE, 0, 1]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("delay", [0, 70])
def test_changing_future_labels_changes_no_earlier_prediction(learner, delay):
    stream = make_stream(300 if learner == "srp" else 1_500)
    first = len(stream) * 4 // 5
    changed = replace(
        stream, labels=np.concatenate([stream.labels[:first], 2 - stream.labels[first:]])
    )
    before, after = (Evaluation(s, delay).run(learner).answers for s in (stream, changed))
    known = first + max(delay, 1)
    assert before[:known].tolist() == after[:known].tolist()


@pytest.mark.parametrize("delay", [0, 150])
def test_turns_columns_and_a_full_budget_change_no_prediction(delay, monkeypatch):
    stream = make_stream()
    whole = Evaluation(stream, delay).run(DEFAULT_VARIANT)
    assert whole.scores.accuracy > 0.7
    asked = Evaluation(stream, delay).run(DEFAULT_VARIANT, budget=1, strategy="random")
    monkeypatch.setattr(prequential, "TURN_CELLS", 0)
    monkeypatch.setattr(prequential, "TURN_ROWS_MIN", 110)
    cut = Evaluation(stream, delay).run(DEFAULT_VARIANT)
    assert whole.answers.tolist() == asked.answers.tolist() == cut.answers.tolist()


@pytest.mark.parametrize("strategy", ["agent", "random", "every-nth"])
def test_a_budget_limits_the_labels_but_every_row_is_scored(strategy):
    run = Evaluation(make_stream()).run(DEFAULT_VARIANT, budget=0.1, strategy=strategy)
    assert 110 <= run.labels_used <= (180 if strategy == "random" else 150)
    assert len(run.right) == 1_500


def test_scores_agree_with_rivers_metrics():
    stream = make_stream()
    evaluation = Evaluation(stream, delay=20)
    run = evaluation.run("red2")
    oracles = {
        "accuracy": metrics.Accuracy(),
        "balanced_accuracy": metrics.BalancedAccuracy(),
        "kappa": metrics.CohenKappa(),
    }
    recall = metrics.Recall()
    for truth, answer in zip(stream.labels[20:].tolist(), run.answers[20:].tolist(), strict=True):
        recall.update(truth == 2, answer == 2)
        for oracle in oracles.values():
            oracle.update(truth, answer)
    for name, oracle in oracles.items():
        assert getattr(run.scores, name) == pytest.approx(oracle.get())
    assert run.scores.recall["z"] == pytest.approx(recall.get())
    for kappa, baseline in ((run.scores.kappa_m, "majority"), (run.scores.kappa_t, "no-change")):
        errors = 1 - evaluation.run(baseline).scores.accuracy
        assert kappa == pytest.approx(1 - (1 - run.scores.accuracy) / errors)


def test_arf_scores_what_rivers_own_evaluation_gives_it():
    stream = named_stream("sea", 600, seed=1)
    pairs = [(stream.row(row), int(stream.labels[row])) for row in range(600)]
    oracle = evaluate.progressive_val_score(pairs, forest.ARFClassifier(seed=1), metrics.Accuracy())
    # river leaves out the first row, which has no answer.
    assert Evaluation(stream).run("arf").right[1:].mean() == pytest.approx(oracle.get())


def test_calibration_error_weighs_each_bins_gap():
    right = np.array([True, True, True, False, True, False, True])
    confidence = np.array([1.0, 1.0, 1.0, 1.0, 0.5, 0.5, np.nan])
    assert calibration_error(right, confidence) == pytest.approx(0.25 * 4 / 6)


def test_moving_accuracy_starts_with_the_rows_so_far():
    assert moving_accuracy(np.array([True, False, False, True]), 2).tolist() == [1, 0.5, 0, 0.5]


def test_rank_tests_match_a_worked_example():
    ranking = rank(np.array([[0.9, 0.8, 0.7, 0.6]] * 13 + [[0.6, 0.7, 0.8, 0.9]]))
    assert ranking.average_ranks == pytest.approx(np.array([17, 29, 41, 53]) / 14)
    statistic = 12 * 14 / (4 * 5) * (sum(r * r for r in ranking.average_ranks) - 4 * 25 / 4)
    assert ranking.friedman_p == pytest.approx(stats.chi2.sf(statistic, 3))
    assert ranking.critical_difference == pytest.approx(2.569 * (20 / 84) ** 0.5, abs=1e-3)


@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_replays_from_its_seed(name):
    first, again, other = (named_stream(name, 300, seed) for seed in (1, 1, 2))
    assert len(first) == 300
    assert np.array_equal(first.values, again.values)
    assert not np.array_equal(first.values, other.values)


def test_sea_moves_through_its_thresholds_and_back():
    stream = named_stream("sea-recurring", 20_000, seed=1)
    above = np.array(stream.classes)[stream.labels] == "1"
    sums = stream.values[:, 0] + stream.values[:, 1]
    for turn, threshold in enumerate([8, 9, 7, 8, 9]):
        rows = slice(4_000 * turn, 4_000 * (turn + 1))
        assert ((sums[rows] > threshold) == above[rows]).mean() == pytest.approx(0.9, abs=0.015)


def test_rivers_bundled_data_sets_have_names():
    stream = named_stream("Phishing", None, seed=1)
    assert (len(stream), len(stream.features), len(stream.classes)) == (1_250, 9, 2)
    assert named_stream("TrumpApproval", None, seed=1) is None  # It is a regression.
