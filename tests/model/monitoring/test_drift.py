import numpy as np
import pytest

from redpso.model.monitoring.drift import ROUND_LABELS, ErrorDrift


def rises(rates, seed):
    """Return the number of labels at each rise, given the error rate of each round."""
    drift = ErrorDrift()
    errors = np.random.default_rng(seed).binomial(ROUND_LABELS, rates).tolist()
    return [(at + 1) * ROUND_LABELS for at, count in enumerate(errors) if drift.add(count)]


@pytest.mark.parametrize("rate", [0, 0.002, 0.1, 0.5, 1])
def test_100_000_steady_labels_give_at_most_one_event(rate):
    assert max(len(rises([rate] * 2_000, seed)) for seed in range(5)) <= 1


def test_a_model_that_improves_is_no_drift():
    assert rises(np.linspace(0.5, 0.05, 400), seed=0) == []


@pytest.mark.parametrize("before, after", [(0, 0.05), (0.1, 0.17), (0.1, 0.5)])
@pytest.mark.parametrize("seed", range(5))
def test_a_rise_is_reported_once_and_soon(before, after, seed):
    (labels,) = rises([before] * 200 + [after] * 200, seed)
    assert 10_000 < labels <= 12_000


def test_errors_that_always_come_in_bursts_are_no_drift():
    bursts = np.where(np.random.default_rng(0).random(2_000) < 0.2, 0.6, 0.02)
    assert len(rises(bursts, seed=0)) <= 1
