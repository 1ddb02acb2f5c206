"""A snapshot from elsewhere is refused, or else it is safe to run."""

import copy

import numpy as np
import pytest
from support.streams import as_rows, messy_stream, play, through_msgpack

from redpso.model.learner import Learner

ODDITIES = [
    None,
    -1,
    0,
    1,
    7,
    2**40,
    2**64,
    0.5,
    float("nan"),
    1e300,
    "",
    "red1",
    b"",
    [],
    {},
    True,
]


def places(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 2)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def damage(snapshot, rng):
    options = list(places(snapshot))
    node, key = options[rng.integers(len(options))]
    value = node[key]
    if isinstance(value, bytes) and value and rng.random() < 0.9:
        data = np.frombuffer(value, np.uint8).copy()
        hit = rng.integers(len(data), size=rng.choice([1, 3, len(data)]))
        data[hit] = rng.choice([0, 1, 127, 255, rng.integers(256)])
        node[key] = data.tobytes()
    elif rng.random() < 0.1:
        del node[key]
    else:
        node[key] = copy.copy(ODDITIES[rng.integers(len(ODDITIES))])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("variant", ["hybrid", "red-pso3"])
def test_a_damaged_snapshot_is_refused_or_runs(variant, rounds=200):
    rng, stream = np.random.default_rng(0), messy_stream(150, seed=1)
    sound = play(Learner(variant), *messy_stream(1_950))[0].snapshot()
    accepted = 0
    for _ in range(rounds):
        snapshot = copy.deepcopy(sound)
        damage(snapshot, rng)
        try:
            learner = Learner.restore(snapshot)
        except ValueError:
            continue
        accepted += 1
        _, answers, probabilities = play(learner, *stream, ranges=range(20))
        assert set(answers) <= set(learner.classes)
        assert np.isfinite(np.concatenate(probabilities)).all()
        learner.describe()
    assert 0 < accepted < rounds / 2


@pytest.mark.parametrize("snapshot", [None, [], "text", {}, {"format": 2}])
def test_what_is_no_snapshot_is_refused(snapshot):
    with pytest.raises(ValueError, match="snapshot"):
        Learner.restore(snapshot)


@pytest.mark.parametrize("part", ["weights", "roots", "usual", "gates"])
def test_a_damaged_polynomial_is_refused(part):
    values = np.random.default_rng(0).random((600, 20))
    labels = (values[:, 0] > values[:, 1]).astype(str).tolist()
    snapshot = play(Learner(), as_rows(values), labels)[0].snapshot()
    if part == "gates":
        snapshot["members"]["gates"] = b"\x01" * 20
    else:
        snapshot["polynomial"][part] = b"\x7e" * len(snapshot["polynomial"][part])
    with pytest.raises(ValueError, match="polynomial"):
        Learner.restore(snapshot)


def test_a_tree_that_loops_is_refused():
    snapshot = play(Learner(), *messy_stream(600))[0].snapshot()
    nodes = snapshot["forest"]["trees"]["nodes"]
    nodes["child"] = bytes(len(nodes["child"]))
    with pytest.raises(ValueError, match="tree"):
        Learner.restore(snapshot)


@pytest.mark.parametrize("variant", ["hybrid", "red-pso3"])
def test_a_new_learner_can_be_restored(variant):
    assert through_msgpack(Learner(variant)).snapshot() == Learner(variant).snapshot()
