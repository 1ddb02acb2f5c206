from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.monitoring import rows_of

from redpso.model.monitoring import novelty as novelty_module
from redpso.model.monitoring.novelty import Novelty

ALARMING = 0.8
TWO_FIELDS = np.arange(8) < 2


def make(**changes):
    rules = {"warm_up_rows": 300, "accept_after_s": 7 * 86_400, "accept_after_visits": 3}
    return Novelty(**rules | changes)


def noise(rows, seed=0, fields=8):
    return np.random.default_rng(seed).normal(size=(rows, fields))


def findings_of(novelty, values, **options):
    rows = rows_of(values, **options)
    answers = [SimpleNamespace(novelty=None, novel_fields=None) for _ in rows]
    return SimpleNamespace(
        moved=novelty.score(rows, answers),
        scores=[answer.novelty for answer in answers],
        novel=[answer.novel_fields for answer in answers],
    )


def scores_of(novelty, values, **options):
    return np.array(findings_of(novelty, values, **options).scores)


@pytest.mark.parametrize("scale, offset", [(1, 0), (1e-9, 0), (1e6, -1e12)])
def test_a_shift_is_novel_in_any_unit_and_its_fields_are_named(scale, offset):
    values = noise(1_100)
    values[1_000:] += 6 * TWO_FIELDS
    findings = findings_of(make(), values * scale + offset)
    assert max(findings.scores[:1_000]) < ALARMING < min(findings.scores[1_020:])
    assert set(findings.novel[1_099][:2]) == {"x0", "x1"}
    assert all(score == round(score, 5) for score in findings.scores)


def test_a_lasting_fault_stays_novel_until_it_has_lasted_the_set_time():
    values = noise(13_000)
    values[1_000:] += 6 * TWO_FIELDS
    scores = scores_of(make(), values, step_s=60)
    week = 7 * 1_440
    assert scores[1_020 : 1_000 + week].min() > ALARMING
    assert scores[1_100 + week :].max() < ALARMING


def test_a_jump_of_the_clock_does_not_count_as_lasting():
    novelty = make()
    scores_of(novelty, np.vstack([noise(1_000), noise(100, 1) + 6]))
    assert scores_of(novelty, noise(100, 2) + 6, at=14 * 86_400).min() > ALARMING


def test_a_state_that_comes_and_goes_is_accepted_but_a_farther_one_is_not():
    novelty = make()
    peaks = []
    for seed, level in enumerate([50, 50, 50, 50, 150]):
        scores_of(novelty, noise(500, seed))
        peaks.append(scores_of(novelty, noise(200, seed + 10) + level).max())
    assert [peak > ALARMING for peak in peaks] == [True, True, True, False, True]


@pytest.mark.parametrize("glitch", [-999, 1e300])
@pytest.mark.parametrize("row", [0, 2, 3, 100, 600])
def test_one_wild_value_is_not_alarming_and_hides_no_later_fault(glitch, row):
    values = noise(1_100, fields=2)
    values[row] = glitch
    values[1_000:] += 6
    scores = scores_of(make(), values)
    assert scores[:1_000].max() < ALARMING < scores[1_030:].min()


def test_a_lone_outlier_still_scores_high():
    values = noise(1_000)
    values[900, 3] = 100
    findings = findings_of(make(), values)
    assert findings.scores[900] > 0.6
    assert findings.novel[900][0] == "x3"


def test_a_constant_may_move_by_a_small_step_but_not_by_a_large_one():
    def last_score(before, after):
        return scores_of(make(), [{"x": before}] * 6_000 + [{"x": after}] * 100)[-1]

    assert last_score(5.0, 6.0) < ALARMING
    assert last_score(0.0, 1.0) > ALARMING  # A flag.
    assert last_score(230.0, 200.0) > ALARMING
    assert last_score(20.0, 20.5) < ALARMING
    assert last_score(20.0, 80.0) > ALARMING


def test_a_new_category_is_novel_but_free_text_is_not():
    usual = [{"state": "ab"[i % 2], "note": f"n{i}", "gone": None} for i in range(1_000)]
    broken = [{"state": "jammed", "note": f"m{i}"} for i in range(50)]
    findings = findings_of(make(), usual + broken)
    assert max(findings.scores[:1_000]) < 0.1
    assert findings.scores[-1] > ALARMING
    assert findings.novel[1_049] == ["state"]


def test_sources_have_their_own_past_and_are_reset_alone():
    novelty = make()
    for source, level in (("a", 0), ("b", 100)):
        assert scores_of(novelty, noise(1_000) + level, source=source).max() < ALARMING
    novelty.reset("a")
    assert scores_of(novelty, noise(500) + 50, source="a").max() < ALARMING
    assert scores_of(novelty, noise(500) + 50, source="b")[-1] > ALARMING


def test_ignored_fields_are_never_novel():
    values = noise(1_100)
    values[1_000:] += 60 * TWO_FIELDS
    assert scores_of(make(ignore=["x[01]"]), values).max() < ALARMING


@pytest.mark.parametrize("seed", range(5))
def test_a_shift_too_small_to_be_novel_is_reported_once_as_a_move(seed):
    values = noise(10_000, seed)
    values[5_000 + 37 * seed :, 4] += 1
    findings = findings_of(make(), values)
    ((row, fields),) = findings.moved
    assert 5_000 < row < 6_000
    assert fields == ["x4"]


def test_fields_beyond_the_limit_are_counted_and_not_kept(monkeypatch):
    monkeypatch.setattr(novelty_module, "FIELDS_MAX", 10)
    novelty = make()
    for source in "abc":
        scores_of(novelty, noise(5), source=source)
    assert novelty.unscored == 5 * 14
    assert sum(map(len, novelty.snapshot()["fields"].values())) == 10


VALUES = st.none() | st.sampled_from("ab3") | st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.dictionaries(st.sampled_from("xyz"), VALUES), min_size=1, max_size=30))
def test_any_rows_score_from_0_to_1_and_can_be_saved(fields):
    novelty, restored = make(warm_up_rows=20), make(warm_up_rows=20)
    scores = scores_of(novelty, fields * 10)
    assert np.all((scores >= 0) & (scores <= 1))
    restored.restore(novelty.snapshot())
    assert findings_of(restored, fields[::-1]) == findings_of(novelty, fields[::-1])
