"""The replicator, the swarm and the trees, against the paper's equations and river's tree."""

import numpy as np
import pytest
from river import tree as river_tree
from support.streams import accuracy, as_rows, plain_stream, play, teach

from redpso.model import grove
from redpso.model.batch import ASK, STEP, TEACH
from redpso.model.forest import Forest
from redpso.model.learner import Learner
from redpso.model.replicator import replicate, reweigh
from redpso.model.swarm import Particle, fly, move, round_share
from redpso.model.voting import new_work, run_trees


def test_types_at_or_above_the_mean_grow_and_the_others_shrink():
    changes = replicate([0.9, 0.8, 0.7, 0.8], [5, 5, 5, 5])
    assert changes == [1, 1, -1, 1]


def test_wide_gaps_follow_equations_5_and_6_but_leave_one_tree():
    # The mean is 0.5: floor(0.45 x 10) = 4, floor(0.35 x 9) = 3, and a lone tree stays.
    changes = replicate([0.95, 0.15, 0.4], [10, 9, 1])
    assert changes == [4, -3, 0]


def test_layer_weights_follow_equation_7_and_stay_positive():
    accuracies = np.array([0.9, 0.8, 0.4])
    assert reweigh(np.array([1.0, 2.0, 4.0]), accuracies) == pytest.approx([1.4, 2.2, 3.4])
    assert reweigh(np.array([1.0, 2.0, 0.1]), accuracies)[2] > 0


def test_shares_round_halves_up_and_to_at_least_one():
    assert [round_share(0.5, 5), round_share(0.1, 3), round_share(0.7, 5)] == [3, 1, 4]


def test_a_particle_gains_what_both_optima_have_or_else_what_either_has():
    rng = np.random.default_rng(0)
    assert move({1, 2, 3}, {1, 2, 4}, {1, 2, 4}, 1.0, rng) == {1, 2, 4}
    assert move({1, 2, 3}, {1, 4, 5}, {1, 6, 7}, 1.0, rng) - {4, 5, 6, 7} == {1}


@pytest.mark.parametrize(("behind", "beta", "swapped"), [(0.1, 1, 10), (0.1, 0.4, 4), (0.02, 1, 5)])
def test_velocity_is_beta_times_the_distance_over_x(behind, beta, swapped):
    # Its pbest is where it stands, so its distance is half of its gap to gbest.
    best, other = set(range(10)), set(range(10, 20))
    particles = [Particle(best, best), Particle(other, other)]
    fly(particles, [0.9, 0.9 - behind], beta, 0.02, np.random.default_rng(0))
    assert particles[0].features == best
    assert (len(particles[1].features & best), len(particles[1].features)) == (swapped, 10)


@pytest.mark.parametrize(("variant", "types"), [("red1", [3, 5, 7]), ("red-pso3", [5, 3, 1])])
def test_types_reach_five_trees_and_then_stay_between_one_and_ten(variant, types):
    reports = teach(Learner(variant), *plain_stream(14_000, features=10)).blocks
    assert [report.number for report in reports] == list(range(1, 15))
    assert reports[4].type_sizes == [[5] * count for count in types]
    sizes = [size for layer in reports[-1].type_sizes for size in layer]
    assert 1 <= min(sizes) < 5 < max(sizes) == 10


def test_red2_mode_turns_a_swarm_variant_into_the_one_without():
    stream, stopped = plain_stream(8_000, features=20), Learner("red-pso3")
    stopped.mode = "red2"
    expected = play(Learner("red2"), *stream)[2]
    assert play(stopped, *stream)[2] == expected != play(Learner("red-pso3"), *stream)[2]


def test_one_tree_does_as_rivers_hoeffding_tree():
    values = np.random.default_rng(0).random((12_000, 4)).astype(np.float32)
    labels = ((values[:, 0] > 0.6) ^ (values[:, 1] > 0.25)).astype(int)
    peer, expected = river_tree.HoeffdingTreeClassifier(), []
    for row, label in zip(as_rows(values), labels.tolist(), strict=True):
        expected.append(peer.predict_one(row))
        peer.learn_one(row, label)

    trees = grove.new_trees(1, 64, 4, 2, bayes=True)
    trees.columns[0], trees.info["width"], trees.info["weight"] = range(4), 4, 1
    steps = np.zeros(2 * len(values), STEP)
    steps["role"], steps["label"] = np.tile([ASK, TEACH], len(values)), labels.repeat(2)
    votes = np.zeros((1, len(steps), 2, 2), np.float32)
    batch = (steps, values.repeat(2, axis=0), votes, np.full(4, 2.5e-5, np.float32))
    run_trees(trees, 0, 0, Forest.rules, *batch, new_work(4), len(steps))
    answers = votes[0, ::2, 0].argmax(axis=1)

    assert trees.info["leaves"][0] > 3
    assert accuracy(answers, expected) > 0.95
    assert accuracy(answers, labels) == pytest.approx(accuracy(expected, labels), abs=0.015)
