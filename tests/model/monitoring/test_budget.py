import numpy as np
import pytest

from redpso.model.monitoring.budget import Budget

ROWS = 20_000


def asked(confidences, share=0.1, seed=1, sources=1):
    budget = Budget(share, seed)
    return np.array([budget.asks(sure, f"s{i % sources}") for i, sure in enumerate(confidences)])


@pytest.mark.parametrize("share", [0, 0.01, 0.1, 0.5, 0.99, 1])
@pytest.mark.parametrize("kind", ["unready", "sure", "mixed"])
def test_the_budget_is_spent_and_never_overdrawn(share, kind):
    mixed = np.random.default_rng(0).uniform(0.5, 1, ROWS).tolist()
    confidences = {"unready": [None] * ROWS, "sure": [1.0] * ROWS, "mixed": mixed}[kind]
    spent = asked(confidences, share).cumsum()
    allowed = share * np.arange(1, ROWS + 1)
    assert np.all(spent <= allowed + 1.001)
    assert spent[-1] > allowed[-1] - 15


def test_doubtful_rows_are_preferred_but_sure_ones_have_a_chance():
    doubtful = np.random.default_rng(0).random(ROWS) < 0.1
    asks = asked(np.where(doubtful, 0.55, 0.99).tolist())
    assert asks[doubtful].mean() > 0.6
    assert asks[~doubtful].sum() > 100


def test_sources_that_take_turns_are_all_asked():
    by_source = asked([0.9] * ROWS, sources=10).reshape(-1, 10).sum(axis=0)
    assert by_source.min() > 150


@pytest.mark.parametrize("share", [0.01, 0.1, 1 / 3, 1])
def test_a_restored_budget_goes_on_as_it_would_have(share):
    confidences = np.random.default_rng(0).choice([0.5, 0.9, 1.0], 500).tolist()
    budget, answers = Budget(share, 1), []
    for at, sure in enumerate(confidences):
        answers.append(budget.asks(sure, f"s{at % 3}"))
        saved, budget = budget.snapshot(), Budget(share, 2)
        budget.restore(saved)
    assert answers == asked(confidences, share, sources=3).tolist()


def test_the_seed_decides_the_chance():
    same, again, other = (asked([0.9] * 1_000, seed=seed).tolist() for seed in (1, 1, 2))
    assert same == again != other
