"""The hybrid's answer: its members' votes, weighed by how they did at the time."""

from typing import Any, NamedTuple

import numpy as np

from redpso.model.arrays import Doubles, Floats
from redpso.model.batch import (
    ASK,
    ECHO,
    MEMBERS,
    NEAREST,
    NEIGHBOURS,
    RECENT_TREES,
    TEACH,
    TREES,
    VOTERS,
    Batch,
)
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.knobs import K, arr
from redpso.model.maths import ONE, TINY, ZERO, add, clear, f32, log, softmax, total
from redpso.model.verdict import (
    AGE_LIMITS,
    AGES,
    DELAY,
    CONTEXTS,
    History,
    announce,
    find_source,
    open_ticket,
    redeem_ticket,
)

HYBRID_TICKET = 2
NO_CHANGE = VOTERS
JUMPS = 6
MARGIN_UNIT = f32(1 / 32)


class Mixer(NamedTuple):
    weights: Floats  # [CONTEXTS, 1 + JUMPS, VOTERS + 1]
    energies: Floats  # The same shape: fading sums of squared gradients
    usual_jump: Floats  # [1]
    present: Floats  # [2, VOTERS + 1]
    knobs: Floats


def new_mixer(without: frozenset[str]) -> Mixer:
    weights = np.zeros((CONTEXTS, 1 + JUMPS, VOTERS + 1), np.float32)
    fresh = K.get("pf", [0.15, 0.15, 0.1, 0.2, 0.2, 0.05, 0.15, 0.5])
    stale = K.get("ps", [0.3, 0.0, 0.1, 0.05, 0.3, 0.1, 0.0, 0.0])
    for context in range(CONTEXTS):
        share = (1, 0.8, 0.5, 0.2, 0)[context % AGES]
        weights[context, 0] = share * np.array(fresh) + (1 - share) * np.array(stale)
    present = np.ones((2, VOTERS + 1), np.float32)
    present[1, [NEIGHBOURS, NEAREST]] = 0
    present[:, K.get("off", [])] = 0
    return Mixer(
        weights,
        np.zeros_like(weights),
        np.zeros(1, np.float32),
        present,
        arr("mlr", "mlate", "eps", "mkeep", "mfloor", "d"),
    )


@kernel_part
def _record_vote(opinion: Floats, vote: Any, eps: Any) -> None:
    """Keep the two likeliest classes, each with its log odds against the third."""
    first = second = 0
    top = next_best = third = mass = ZERO
    for label in range(len(opinion)):
        share = opinion[label]
        mass += share
        if share > top:
            first, second, top, next_best, third = label, first, share, top, next_best
        elif share > next_best:
            second, next_best, third = label, share, next_best
        elif share > third:
            third = share
    floor = eps * mass + TINY
    base = ONE / ((third if len(opinion) > 2 else next_best) + floor)
    vote[0], vote[1] = first, int(min(log((top + floor) * base) / MARGIN_UNIT + f32(0.5), 255))
    vote[2], vote[3] = (
        second,
        int(min(log((next_best + floor) * base) / MARGIN_UNIT + f32(0.5), 255)),
    )


@kernel_part
def _pool(mixer: Mixer, ticket: Any, shares: Floats) -> None:
    common, special = (
        mixer.weights[ticket.context, 0],
        mixer.weights[ticket.context, 1 + ticket.nearness % JUMPS],
    )
    clear(shares)
    for member in range(VOTERS):
        weight = max(common[member] + special[member], mixer.knobs[4]) * MARGIN_UNIT
        for rank in range(0, 4, 2):
            if ticket.votes[member, rank] < len(shares):
                shares[ticket.votes[member, rank]] += weight * f32(ticket.votes[member, rank + 1])
    if ticket.newest_label < len(shares):
        shares[ticket.newest_label] += f32(3) * max(common[NO_CHANGE] + special[NO_CHANGE], ZERO)
    softmax(shares)


@kernel_part
def _judge(mixer: Mixer, ticket: Any, label: int, shares: Floats, rate: Any) -> None:
    _pool(mixer, ticket, shares)
    shares[label] -= ONE
    for member in range(VOTERS + 1):
        slope = ZERO
        if member < VOTERS:
            for rank in range(0, 4, 2):
                if ticket.votes[member, rank] < len(shares):
                    slope += (
                        shares[ticket.votes[member, rank]]
                        * f32(ticket.votes[member, rank + 1])
                        * MARGIN_UNIT
                    )
        elif ticket.newest_label < len(shares):
            slope = f32(3) * shares[ticket.newest_label]
        for part in range(2 if ticket.context % AGES < AGES - 1 else 1):
            place = part * (1 + ticket.nearness % JUMPS)
            weights, energies = (
                mixer.weights[ticket.context, place],
                mixer.energies[ticket.context, place],
            )
            energies[member] = mixer.knobs[3] * energies[member] + slope * slope + f32(1e-9)
            weights[member] -= rate * slope / np.sqrt(energies[member] + mixer.knobs[5])
            weights[member] = min(max(weights[member], f32(-3) if part else mixer.knobs[4]), f32(5))


@kernel_in_place
def mix(
    mixer: Mixer, history: History, layers: Doubles, batch: Batch, count: int, reduced: bool
) -> None:
    asked = 0
    for at in range(count):
        step, shares = batch.steps[at], batch.opinions[TREES, at]
        if step.role == ECHO:
            continue
        source = history.sources[find_source(history, step.source)]
        if step.role >= TEACH:
            ticket = batch.steps[step.origin]
            if redeem_ticket(history, step, ticket, source, HYBRID_TICKET):
                rate = mixer.knobs[1] if ticket.context % AGES == AGES - 1 else mixer.knobs[0]
                _judge(
                    mixer,
                    ticket,
                    step.label,
                    shares,
                    rate if step.role == TEACH else rate * f32(0.1),
                )
            continue
        open_ticket(step, source, HYBRID_TICKET, reduced)
        jump = 0
        if not reduced and step.nearness and step.context % AGES < AGES - 1:
            usual = mixer.usual_jump
            usual[0] += (f32(0.01) if usual[0] else ONE) * (f32(step.nearness) - usual[0])
            jump = min(max(int((f32(step.nearness) - usual[0]) / f32(8) + f32(2.5)), 0), JUMPS - 1)
        step.nearness = jump
        for kind in range(2):
            clear(batch.opinions[TREES + kind, at])
            for layer in range(len(layers)):
                add(
                    batch.opinions[TREES + kind, at],
                    batch.votes[layer, at, kind],
                    f32(np.sqrt(layers[layer] + 1)),
                )
        for member in range(VOTERS):
            if mixer.present[int(reduced), member]:
                _record_vote(batch.opinions[member, at], step.votes[member], mixer.knobs[2])
        _pool(mixer, step, shares)
        announce(history, step, shares, batch.probabilities[asked])
        asked += step.role == ASK


def shares_of_say(mixer: Mixer, history: History, *, reduced: bool) -> dict[str, float]:
    """Return each member's share of the weight at the present label delay."""
    age = sum(history.totals[DELAY] + 1 > limit + 0.5 for limit in AGE_LIMITS)
    weights = np.maximum(mixer.weights[age + AGES * reduced, 0], 0) * mixer.present[int(reduced)]
    return dict(
        zip((*MEMBERS, "no_change"), (weights / (weights.sum() or 1)).tolist(), strict=True)
    )
