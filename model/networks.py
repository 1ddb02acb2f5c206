"""Members that learn by gradient descent: two linear models and a small neural network."""

from typing import Any, NamedTuple

import numpy as np

from redpso.model.arrays import Floats, resized
from redpso.model.batch import LINEAR, NETWORK, QUICK_LINEAR, TEACH, Batch
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.knobs import K, arr
from redpso.model.maths import ONE, ZERO, add, clear, f32, pick, softmax
from redpso.model.memory import Rows

HIDDEN = 32
LIVE, AVERAGE = range(2)


class Nets(NamedTuple):
    """In each array of weights, the last input is a constant 1."""

    linear: Floats  # [2, classes, columns + 1]: the steady model and the quick one
    inner: Floats  # [2, columns + 1, HIDDEN]: the live weights and their running average
    outer: Floats  # [2, classes, HIDDEN]
    work: Floats  # [3, max(HIDDEN, classes)]
    knobs: Floats


def new_nets(columns: int, classes: int, seed: int, old: Nets | None = None) -> Nets:
    hidden = K.get("hidden", HIDDEN)
    inner = np.random.default_rng(seed).standard_normal((columns + 1, hidden), np.float32)
    inner *= K.get("init", 0.7) / np.sqrt(columns + 4)
    inner[0] = np.linspace(-0.5, 1, hidden)
    nets = Nets(
        np.zeros((2, classes, columns + 1), np.float32),
        np.stack([inner, inner]),
        np.zeros((2, classes, hidden), np.float32),
        np.zeros((3, max(hidden, classes)), np.float32),
        arr("lr", "avg", "decay", "slow", "quick", "near", "cur", "b", "c"),
    )
    if old:
        nets.linear[...] = resized(old.linear, nets.linear.shape)
        nets.inner[:, : old.inner.shape[1]] = old.inner
        nets.outer[:, : old.outer.shape[1]] = old.outer
    return nets


@kernel_part
def _dot(a: Floats, b: Floats) -> Any:
    result = ZERO
    for at in range(len(a)):
        result += a[at] * b[at]
    return result


@kernel_part
def _linear(weights: Floats, row: Floats, shares: Floats) -> None:
    for label in range(len(shares)):
        shares[label] = weights[label, 0] + _dot(row, weights[label, 1:])
    softmax(shares)


@kernel_part
def _teach_linear(weights: Floats, row: Floats, label: int, rate: Any, shares: Floats) -> None:
    _linear(weights, row, shares)
    shares[label] -= ONE
    for other in range(len(shares)):
        if abs(shares[other]) > 1e-3:
            weights[other, 0] -= rate * shares[other]
            add(weights[other, 1:], row, -rate * shares[other])


@kernel_part
def _forward(inner: Floats, outer: Floats, row: Floats, hidden: Floats, shares: Floats) -> None:
    for unit in range(len(hidden)):
        hidden[unit] = inner[0, unit]
    whole = len(row) // 4 * 4
    for k in range(0, whole, 4):
        a, b, c, d = inner[k + 1], inner[k + 2], inner[k + 3], inner[k + 4]
        xa, xb, xc, xd = row[k], row[k + 1], row[k + 2], row[k + 3]
        for unit in range(len(hidden)):
            hidden[unit] += xa * a[unit] + xb * b[unit] + xc * c[unit] + xd * d[unit]
    for k in range(whole, len(row)):
        add(hidden, inner[k + 1], row[k])
    for unit in range(len(hidden)):
        hidden[unit] = hidden[unit] if hidden[unit] > 0 else ZERO
    for label in range(len(shares)):
        shares[label] = _dot(hidden, outer[label])
    softmax(shares)


@kernel_part
def _teach_network(nets: Nets, row: Floats, label: int, rate: Any) -> None:
    inner, outer = nets.inner[LIVE], nets.outer[LIVE]
    hidden, blame = nets.work[0, : outer.shape[1]], nets.work[1, : outer.shape[1]]
    shares = nets.work[2, : len(outer)]
    _forward(inner, outer, row, hidden, shares)
    if shares[label] > 0.99:
        return
    shares[label] -= ONE
    clear(blame)
    outer_rate = rate / (ONE + rate * _dot(hidden, hidden))
    for other in range(len(shares)):
        if abs(shares[other]) > 2e-3:
            add(blame, outer[other], shares[other])
            add(outer[other], hidden, -outer_rate * shares[other])
    for unit in range(len(hidden)):
        blame[unit] = blame[unit] if hidden[unit] > 0 else ZERO
    rate /= ONE + rate * _dot(blame, blame) * (ONE + _dot(row, row)) * nets.knobs[7]
    add(inner[0], blame, -rate)
    for k in range(len(row)):
        add(inner[k + 1], blame, -rate * row[k])


@kernel_part
def _settle(weights: Floats, decay: Any, pace: Any, sparse: Any) -> None:
    for at in range(weights.shape[1]):
        live, average = weights[LIVE, at], weights[AVERAGE, at]
        for unit in range(len(live)):
            weight = live[unit] * (ONE - decay)
            weight -= min(max(weight, -sparse), sparse)
            live[unit] = weight if 1e-12 < abs(weight) < 1e3 else ZERO
            average[unit] += pace * (live[unit] - average[unit]) + f32(1e-20)


@kernel_in_place
def run_nets(nets: Nets, kept: Rows, batch: Batch, count: int, replays: int, seed: int) -> None:
    knobs = nets.knobs
    shares, hidden = nets.work[2, : nets.outer.shape[1]], nets.work[0, : nets.outer.shape[2]]
    for at in range(count):
        step, row = batch.steps[at], batch.scaled[at]
        if step.role < TEACH:
            for kind in range(2):
                _linear(nets.linear[kind], row, batch.opinions[LINEAR + kind, at])
            _forward(
                nets.inner[AVERAGE], nets.outer[AVERAGE], row, hidden, batch.opinions[NETWORK, at]
            )
            continue
        known = step.remembered + 1
        for turn in range(replays + 1):
            reach = known if turn % 2 else min(known, int(knobs[5] * 2000))
            back = pick(seed, known * 64 + turn, reach) if turn or not knobs[6] else 0
            index = known - 1 - back
            _teach_network(nets, kept.scaled[index], kept.tags[index].label, knobs[0])
        for kind in range(2):
            index = known - 1 - (0 if kind else pick(seed, known * 64 + 63, min(known, 1000)))
            row = kept.scaled[index]
            rate = knobs[3 + kind] / (ONE + _dot(row, row) / f32(16))
            _teach_linear(nets.linear[kind], row, kept.tags[index].label, rate, shares)
        if known % 8 == 0 or known < 64:
            pace = max(knobs[1], f32(min(1, 16 / known)))
            _settle(nets.inner, knobs[2] * f32(8 * replays), pace, knobs[8] * f32(replays))
            _settle(nets.outer, knobs[2] * f32(8 * replays), pace, ZERO)
