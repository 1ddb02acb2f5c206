"""Members that learn by gradient descent: a quick linear model and a small neural network."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from redpso.model.arrays import Floats, Ints, Records, aligned, resized
from redpso.model.batch import LINEAR, NETWORK, TEACH
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import HALF, ONE, ZERO, add, dot, f32, pick, softmax
from redpso.model.memory import Rows
from redpso.model.variants import CLASSES_MAX

HIDDEN = 32
LIVE, AVERAGE = range(2)
NETWORK_RATE = f32(0.02)
LINEAR_RATE = f32(0.3)
TURNS = 5
RECENT_ROWS = 1_000
HARD_ROWS = 256
HARD = f32(0.9)  # A row whose label gets less than this is near the boundary.
DOUBT = f32(0.3)  # An old row whose label now gets less than this belongs to a past concept.
DECAY = f32(4e-4)
WEIGHT_MAX = f32(1e3)

Columns = NDArray[np.uint64]  # Unsigned, which spares each look-up a test for a negative index.


class Nets(NamedTuple):
    """Input 0 of `linear` and `inner` is a constant 1."""

    linear: Floats  # [classes, 1 + columns]
    inner: Floats  # [2, 1 + columns, HIDDEN]: the live weights and their running average
    outer: Floats  # [2, classes, HIDDEN]
    gates: NDArray[np.bool_]  # [columns]: whether the network is shown each
    hard: Ints  # [HARD_ROWS]: places in the memory, modulo its size, of rows that were lately hard
    work: Floats  # [3, CLASSES_MAX]


def new_nets(columns: int, classes: int, seed: int, old: Nets | None = None) -> Nets:
    """Return members for this many columns and classes, which know all that `old` did."""
    rng = np.random.default_rng(seed)
    inner = rng.standard_normal((1 + columns, HIDDEN), np.float32) * f32(2 / np.sqrt(columns + 4))
    inner[0] = np.linspace(-0.5, 1, HIDDEN)
    outer = rng.standard_normal((classes, HIDDEN), np.float32) * f32(0.2)
    nets = Nets(
        np.zeros((classes, 1 + columns), np.float32),
        aligned((2, *inner.shape)),
        aligned((2, *outer.shape)),
        np.ones(columns, np.bool_),
        np.arange(HARD_ROWS),
        aligned((3, CLASSES_MAX)),
    )
    nets.inner[:], nets.outer[:] = inner, outer
    if old:
        nets.linear[...] = resized(old.linear, nets.linear.shape)
        nets.inner[:, : old.inner.shape[1]] = old.inner
        nets.outer[:, : old.outer.shape[1]] = old.outer
        nets.gates[: len(old.gates)] = old.gates
        nets.hard[:] = old.hard
    return nets


def set_gates(nets: Nets, gates: NDArray[np.bool_]) -> bool:
    """Show the network these columns, and return whether they are others than before."""
    if gates.tobytes() == nets.gates.tobytes():
        return False
    nets.inner[:, 1:][:, gates & ~nets.gates] = 0  # One that comes back starts without a say.
    nets.gates[:] = gates
    return True


def follow_memory(nets: Nets, dropped: int, count: int) -> None:
    """Keep track of the hard rows when the memory drops older ones and is left with `count`."""
    nets.hard[:] = (nets.hard - dropped) % count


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
def _forward(nets: Nets, version: int, shown: Columns, row: Floats, shares: Floats) -> None:
    """Leave the hidden units in `nets.work[0]`."""
    inner, hidden = nets.inner[version, 1:], nets.work[0]
    units = min(len(hidden), HIDDEN)  # A bound, not a constant: see `add`.
    for unit in range(units):
        hidden[unit] = nets.inner[version, 0, unit]
    whole = len(shown) // 4 * 4
    for k in range(0, whole, 4):  # Four columns to a pass.
        i, j, m, n = shown[k], shown[k + 1], shown[k + 2], shown[k + 3]
        a, b, c, d = inner[i], inner[j], inner[m], inner[n]
        p, q, r, s = row[i], row[j], row[m], row[n]
        for unit in range(HIDDEN):
            hidden[unit] += p * a[unit] + q * b[unit] + r * c[unit] + s * d[unit]
    for k in range(whole, len(shown)):
        add(hidden, inner[shown[k]], row[shown[k]], HIDDEN)
    for unit in range(units):
        hidden[unit] = hidden[unit] if hidden[unit] > 0 else ZERO
    for label in range(len(shares)):
        shares[label] = dot(nets.outer[version, label], hidden)
    softmax(shares)


@kernel_part
def _teach_network(nets: Nets, shown: Columns, row: Floats, label: int, least_share: Any) -> Any:
    """Make one step, shortened where it would overshoot; return the share that `label` had."""
    inner, outer = nets.inner[LIVE], nets.outer[LIVE]
    hidden, blame = nets.work[0, : outer.shape[1]], nets.work[1, : outer.shape[1]]
    shares = nets.work[2, : len(outer)]
    _forward(nets, LIVE, shown, row, shares)
    share = shares[label]
    if not least_share <= share <= 0.99:
        return share
    shares[label] -= ONE
    for unit in range(HIDDEN):
        blame[unit] = ZERO
    rate = NETWORK_RATE / (ONE + NETWORK_RATE * dot(hidden, hidden))
    for other in range(len(shares)):
        if abs(shares[other]) > 2e-3:
            add(blame, outer[other], shares[other], HIDDEN)
            add(outer[other], hidden, -rate * shares[other], HIDDEN)
    for unit in range(min(len(hidden), HIDDEN)):
        blame[unit] *= f32(hidden[unit] > 0)
    energy = ONE
    for k in range(len(shown)):
        energy += row[shown[k]] ** 2
    rate = NETWORK_RATE / (ONE + HALF * NETWORK_RATE * dot(blame, blame) * energy)
    add(inner[0], blame, -rate, HIDDEN)
    for k in range(len(shown)):
        add(inner[shown[k] + np.uint64(1)], blame, -rate * row[shown[k]], HIDDEN)
    return share


@kernel_part
def _settle(weights: Floats, pace: Any) -> None:
    """Decay the live weights and move their average. Neither may sink to slow subnormals."""
    for at in range(weights.shape[1]):
        live, average = weights[LIVE, at], weights[AVERAGE, at]
        for unit in range(min(len(live), HIDDEN)):
            live[unit] = (
                live[unit] * (ONE - DECAY) if 1e-12 < abs(live[unit]) < WEIGHT_MAX else ZERO
            )
            average[unit] += pace * (live[unit] - average[unit]) + f32(1e-20)


@kernel_part
def _replay(nets: Nets, shown: Columns, kept: Rows, balanced: Ints, newest: int, seed: int) -> None:
    """Teach the newest row, then in turn one of the `balanced`, a recent one and two hard ones."""
    hard = nets.hard
    for turn in range(TURNS):
        row, counter = newest, newest * 64 + turn
        place = pick(seed, counter + 32, HARD_ROWS)
        if turn > 2 and len(hard):
            row = hard[place] % (newest + 1)
        elif turn == 1 and len(balanced):
            row = balanced[pick(seed, counter, len(balanced))]
        elif turn:
            row -= pick(seed, counter, min(newest + 1, RECENT_ROWS))
        least_share = DOUBT if turn > 2 and newest - row > RECENT_ROWS else ZERO
        share = _teach_network(nets, shown, kept.scaled[row], kept.tags[row].label, least_share)
        if turn <= 2 and share < HARD and len(hard):
            hard[place] = row


@kernel_in_place
def run_nets(
    nets: Nets,
    shown: Columns,
    kept: Rows,
    balanced: Ints,
    steps: Records,
    scaled: Floats,
    opinions: Floats,
    seed: int,
    count: int,
) -> None:
    """The network sees the columns in `shown`."""
    shares = nets.work[2, : nets.outer.shape[1]]
    for at in range(count):
        if steps[at].role < TEACH:
            _linear(nets.linear, scaled[at], opinions[LINEAR, at])
            _forward(nets, AVERAGE, shown, scaled[at], opinions[NETWORK, at])
            continue
        newest = steps[at].remembered
        _replay(nets, shown, kept, balanced, newest, seed)
        _teach_linear(nets.linear, scaled[at], steps[at].label, shares)
        if newest % 8 == 0 or newest < 64:
            pace = f32(min(max(16 / (newest + 1), 0.05), 1.0))
            _settle(nets.inner, pace)
            _settle(nets.outer, pace)
