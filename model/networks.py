"""Members that learn by gradient descent: a quick linear model and a small neural network."""

from typing import Any, NamedTuple

import numpy as np

from redpso.model.arrays import Floats, Ints, Records, resized
from redpso.model.batch import LINEAR, NETWORK, TEACH
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import HALF, ONE, ZERO, add, clear, dot, f32, pick, softmax
from redpso.model.memory import Rows

HIDDEN = 32
LIVE, AVERAGE = range(2)
NETWORK_RATE = f32(0.03)
LINEAR_RATE = f32(0.3)
TURNS = 5
RECENT_ROWS = 1_000
DOUBT = f32(0.3)  # An old row whose label now gets less than this belongs to a past concept.
DECAY = f32(4e-4)
WEIGHT_MAX = f32(1e3)


class Nets(NamedTuple):
    """Input 0 of `linear` and `inner` is a constant 1."""

    linear: Floats  # [classes, 1 + columns]
    inner: Floats  # [2, 1 + columns, HIDDEN]: the live weights and their running average
    outer: Floats  # [2, classes, HIDDEN]
    gates: Floats  # [columns]: how much of each column the network is shown
    work: Floats  # [3, the larger of HIDDEN and classes]


def new_nets(columns: int, classes: int, seed: int, old: Nets | None = None) -> Nets:
    """Return members for this many columns and classes, which know all that `old` did."""
    inner = np.random.default_rng(seed).standard_normal((1 + columns, HIDDEN), np.float32)
    inner *= 0.7 / np.sqrt(columns + 4)
    inner[0] = np.linspace(-0.5, 1, HIDDEN)
    nets = Nets(
        np.zeros((classes, 1 + columns), np.float32),
        np.stack([inner, inner]),
        np.zeros((2, classes, HIDDEN), np.float32),
        np.ones(columns, np.float32),
        np.zeros((3, max(HIDDEN, classes)), np.float32),
    )
    if old:
        nets.linear[...] = resized(old.linear, nets.linear.shape)
        nets.inner[:, : old.inner.shape[1]] = old.inner
        nets.outer[:, : old.outer.shape[1]] = old.outer
        nets.gates[: len(old.gates)] = old.gates
    return nets


@kernel_part
def _linear(weights: Floats, row: Floats, shares: Floats) -> None:
    for label in range(len(shares)):
        shares[label] = weights[label, 0] + dot(row, weights[label, 1:])
    softmax(shares)


@kernel_part
def _teach_linear(weights: Floats, row: Floats, label: int, shares: Floats) -> None:
    _linear(weights, row, shares)
    shares[label] -= ONE
    rate = LINEAR_RATE / (ONE + dot(row, row) / f32(16))
    for other in range(len(shares)):
        if abs(shares[other]) > 1e-3:
            weights[other, 0] -= rate * shares[other]
            add(weights[other, 1:], row, -rate * shares[other])


@kernel_part
def _forward(nets: Nets, version: int, row: Floats, hidden: Floats, shares: Floats) -> None:
    inner, gates = nets.inner[version], nets.gates
    for unit in range(len(hidden)):
        hidden[unit] = inner[0, unit]
    whole = len(row) // 4 * 4
    for k in range(0, whole, 4):  # Four columns to a pass.
        a, b, c, d = inner[k + 1], inner[k + 2], inner[k + 3], inner[k + 4]
        p, q = row[k] * gates[k], row[k + 1] * gates[k + 1]
        r, s = row[k + 2] * gates[k + 2], row[k + 3] * gates[k + 3]
        for unit in range(len(hidden)):
            hidden[unit] += p * a[unit] + q * b[unit] + r * c[unit] + s * d[unit]
    for k in range(whole, len(row)):
        add(hidden, inner[k + 1], row[k] * gates[k])
    for unit in range(len(hidden)):
        hidden[unit] = hidden[unit] if hidden[unit] > 0 else ZERO
    for label in range(len(shares)):
        shares[label] = dot(hidden, nets.outer[version, label])
    softmax(shares)


@kernel_part
def _teach_network(nets: Nets, row: Floats, label: int, least_share: Any) -> None:
    """Make one step, shortened where it would overshoot, unless the row has nothing to teach."""
    inner, outer, gates = nets.inner[LIVE], nets.outer[LIVE], nets.gates
    hidden, blame = nets.work[0, : outer.shape[1]], nets.work[1, : outer.shape[1]]
    shares = nets.work[2, : len(outer)]
    _forward(nets, LIVE, row, hidden, shares)
    if not least_share <= shares[label] <= 0.99:
        return
    shares[label] -= ONE
    clear(blame)
    rate = NETWORK_RATE / (ONE + NETWORK_RATE * dot(hidden, hidden))
    for other in range(len(shares)):
        if abs(shares[other]) > 2e-3:
            add(blame, outer[other], shares[other])
            add(outer[other], hidden, -rate * shares[other])
    for unit in range(len(hidden)):
        blame[unit] = blame[unit] if hidden[unit] > 0 else ZERO
    energy = ONE
    for k in range(len(row)):
        energy += (row[k] * gates[k]) ** 2
    rate = NETWORK_RATE / (ONE + HALF * NETWORK_RATE * dot(blame, blame) * energy)
    add(inner[0], blame, -rate)
    for k in range(len(row)):
        add(inner[k + 1], blame, -rate * row[k] * gates[k])


@kernel_part
def _settle(weights: Floats, pace: Any) -> None:
    """Decay the live weights and move their average. Neither may sink to slow subnormals."""
    for at in range(weights.shape[1]):
        live, average = weights[LIVE, at], weights[AVERAGE, at]
        for unit in range(len(live)):
            live[unit] = (
                live[unit] * (ONE - DECAY) if 1e-12 < abs(live[unit]) < WEIGHT_MAX else ZERO
            )
            average[unit] += pace * (live[unit] - average[unit]) + f32(1e-20)


@kernel_in_place
def run_nets(
    nets: Nets,
    kept: Rows,
    balanced: Ints,
    steps: Records,
    scaled: Floats,
    opinions: Floats,
    seed: int,
    count: int,
) -> None:
    """With each labelled row, the network takes TURNS steps.

    The first is on that row, the second on one of the `balanced` rows, and the rest alternate
    between recent rows and all that are kept.
    """
    shares, hidden = nets.work[2, : nets.outer.shape[1]], nets.work[0, : nets.outer.shape[2]]
    for at in range(count):
        if steps[at].role < TEACH:
            _linear(nets.linear, scaled[at], opinions[LINEAR, at])
            _forward(nets, AVERAGE, scaled[at], hidden, opinions[NETWORK, at])
            continue
        newest = steps[at].remembered
        recent = min(newest + 1, RECENT_ROWS)
        for turn in range(TURNS):
            row, least_share = newest, ZERO
            if turn == 1 and len(balanced):
                row = balanced[pick(seed, newest * 64 + turn, len(balanced))]
            elif turn:
                row -= pick(seed, newest * 64 + turn, newest + 1 if turn % 2 else recent)
                least_share = DOUBT if newest - row > RECENT_ROWS else ZERO
            _teach_network(nets, kept.scaled[row], kept.tags[row].label, least_share)
        _teach_linear(nets.linear, scaled[at], steps[at].label, shares)
        if newest % 8 == 0 or newest < 64:
            pace = f32(min(max(16 / (newest + 1), 0.1), 1.0))
            _settle(nets.inner, pace)
            _settle(nets.outer, pace)
