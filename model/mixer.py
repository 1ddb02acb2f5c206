"""The hybrid's answer: its members' votes, weighed by how such votes turned out.

A class's score is a weighted sum of the log odds that the members give it. The weights are learned
from tickets, so from what was really said at the time, and there is a set of them for each age of
the source's newest label. While that label is fresh, they also depend on how far the row has jumped
from the one that it belongs to.
"""

from typing import Any, NamedTuple

import numpy as np

from redpso.model.arrays import Floats, Ints, Records
from redpso.model.batch import (
    ASK,
    DISCRIMINANT,
    ECHO,
    MEMBERS,
    NEIGHBOURS,
    NETWORK,
    PLAIN_TREE,
    TEACH,
    TREES,
    VOTERS,
    Batch,
)
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import ONE, TINY, ZERO, clear, f32, largest, log, softmax, total
from redpso.model.trees import find_leaf
from redpso.model.verdict import (
    AGE_LIMITS,
    AGES,
    CONTEXTS,
    DELAY,
    History,
    announce,
    find_source,
    open_ticket,
    redeem_ticket,
)

HYBRID_TICKET = 2
NO_CHANGE = VOTERS  # One more weight, after the members'.
NO_CHANGE_ODDS = f32(3)
ODDS_UNIT = f32(1 / 32)  # Of a byte in a ticket.
DOUBT = f32(0.01)  # No member may rule a class out.
JUMPS = 6
AGEING, LATE = 2, 3  # The ages from which a label is no longer fresh, and is of little use.
FRESH_RATE, LATE_RATE = f32(0.2), f32(0.02)

# Where the weights start: with fresh labels, with late ones, and when labels have long stopped.
FIRST_WEIGHTS = {
    "trees": (0.15, 0.6, 0.5),
    "recent_trees": (0.15, 0.0, 0.0),
    "plain_tree": (0.0, 0.1, 1.0),
    "discriminant": (0.05, 0.3, 0.1),
    "neighbours": (0.3, 0.25, 0.1),
    "network": (0.2, 0.3, 0.1),
    "linear": (0.15, 0.0, 0.0),
    "no_change": (0.5, 0.0, 0.0),
}
BLENDS = ((1, 0, 0), (0.7, 0.3, 0), (0.3, 0.7, 0), (0, 1, 0), (0, 0, 1))  # Of those, for each age.
REDUCED_VOTERS = DISCRIMINANT + 1  # The members that work in RED2 mode come first.

FALSE_ALARM_BUDGET = 0.006
EVIDENCE_MIN = 0.25
ERROR_MARGIN = 0.1  # A lasting rise of the error by more than this is a change of concept.
GATED_MARGIN = 0.015
SUSPECT_ERRORS = 5
WATCH = np.dtype(
    [
        ("usual_jump", "<f8"),
        ("evidence_needed", "<f8"),  # For a dormant class to overrule the mix.
        ("judged", "<f8"),  # Tickets since the last change of concept.
        ("usual_error", "<f8"),
        ("excess_errors", "<f8"),  # A one-sided CUSUM.
        ("excess_rows", "<f8"),  # Since it last stood at zero.
    ]
)
WEIGHT, ENERGY, TREND = range(3)


class Mixer(NamedTuple):
    # [CONTEXTS, 1 + JUMPS, 3, VOTERS + 1]: a context's weights, then what each jump adds to them,
    # each with fading sums of its gradient's square and of the gradient.
    weights: Floats
    watch: Records  # WATCH[1]
    heeded: Floats  # [VOTERS + 1]: 0 for a member that is left out


class Outlook(NamedTuple):
    """What the mixer is told at each review."""

    layers: Floats  # [layers]: their say
    dormant: Ints  # Rare classes that have long been absent.
    plain_nodes: Records  # The plain tree.
    plain_counts: Floats  # [leaves, 2, classes]
    in_runs: bool  # Whether labels tend to repeat.
    gated: bool  # Whether only a few columns matter.
    reduced: bool


def new_mixer(without: frozenset[str]) -> Mixer:
    names = (*MEMBERS, "no_change")
    first = np.array(BLENDS) @ np.array([FIRST_WEIGHTS[name] for name in names]).T
    weights = np.zeros((CONTEXTS, 1 + JUMPS, 3, VOTERS + 1), np.float32)
    weights[:, 0, WEIGHT] = np.tile(first, (2, 1))
    watch = np.zeros(1, WATCH)
    watch["evidence_needed"] = EVIDENCE_MIN
    return Mixer(weights, watch, np.array([name not in without for name in names], np.float32))


def shares_of_say(mixer: Mixer, history: History, *, reduced: bool) -> dict[str, float]:
    """Return each member's share of the weight at the present label delay."""
    age = sum(round(history.totals[DELAY]) + 1 > limit for limit in AGE_LIMITS)
    weights = mixer.weights[age + AGES * reduced, 0, WEIGHT] * mixer.heeded
    weights[REDUCED_VOTERS:VOTERS] *= not reduced
    shares = (weights / (weights.sum() or 1)).tolist()
    return dict(zip((*MEMBERS, "no_change"), shares, strict=True))


@kernel_part
def _record_vote(opinion: Floats, vote: Any) -> None:
    """Keep the two likeliest classes, each with its log odds against the next after them."""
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
    floor = DOUBT * mass + TINY
    base = (third if len(opinion) > 2 else next_best) + floor
    vote[0], vote[1] = first, int(log((top + floor) / base) / ODDS_UNIT + f32(0.5))
    if len(opinion) > 2:
        vote[2], vote[3] = second, int(log((next_best + floor) / base) / ODDS_UNIT + f32(0.5))


@kernel_part
def _pool(mixer: Mixer, ticket: Any, context: int, shares: Floats) -> None:
    common = mixer.weights[context, 0, WEIGHT]
    special = mixer.weights[context, 1 + ticket.jump % JUMPS, WEIGHT]
    clear(shares)
    for member in range(VOTERS if context < AGES else REDUCED_VOTERS):
        weight, vote = max(common[member] + special[member], ZERO), ticket.votes[member]
        for at in range(0, 4 if len(shares) > 2 else 2, 2):
            if vote[at] < len(shares):
                shares[vote[at]] += weight * ODDS_UNIT * f32(vote[at + 1])
    if ticket.newest_label < len(shares) and context == ticket.context:
        weight = max(common[NO_CHANGE] + special[NO_CHANGE], ZERO) * mixer.heeded[NO_CHANGE]
        shares[ticket.newest_label] += NO_CHANGE_ODDS * weight
    softmax(shares)


@kernel_part
def _judge(mixer: Mixer, ticket: Any, context: int, step: Any, in_runs: bool, work: Floats) -> None:
    """Make one adaptive gradient step on the weights of `context`."""
    shares, age, own = work, context % AGES, context == ticket.context
    _pool(mixer, ticket, context, shares)
    # With late labels, a row that nobody could have got right says little about whom to believe.
    trust = np.sqrt(np.sqrt(shares[step.label])) if age >= LATE else ONE
    rate = LATE_RATE if age >= LATE and own else FRESH_RATE
    rate = rate if step.role == TEACH else f32(0.1) * rate
    # The errors in a run are one mistake made many times: a gradient that persists is damped.
    memory = f32(0.98) if in_runs and age >= AGEING else ZERO
    shares[step.label] -= ONE
    if shares[step.label] > -2e-3:
        return
    for member in range(VOTERS + 1):
        slope = ZERO
        if member < VOTERS:
            vote = ticket.votes[member]
            for at in range(0, 4 if len(shares) > 2 else 2, 2):
                if vote[at] < len(shares):
                    slope += trust * shares[vote[at]] * ODDS_UNIT * f32(vote[at + 1])
        elif ticket.newest_label < len(shares) and own:
            slope = trust * NO_CHANGE_ODDS * shares[ticket.newest_label]
        if slope == 0:
            continue
        for special in range(2 if age < LATE else 1):
            state = mixer.weights[context, special * (1 + ticket.jump % JUMPS)]
            state[TREND, member] = trend = memory * state[TREND, member] + slope
            energy = max(slope * slope, trend * trend * (ONE - memory * memory))
            state[ENERGY, member] = energy = f32(0.999) * state[ENERGY, member] + energy
            weight = state[WEIGHT, member] - rate * slope / np.sqrt(energy + f32(10))
            state[WEIGHT, member] = min(max(weight, f32(-3 * special)), f32(5))


@kernel_part
def _learn(mixer: Mixer, outlook: Outlook, ticket: Any, step: Any, work: Floats) -> None:
    watch, wrong = mixer.watch[0], ticket.answer != step.label
    watch.judged += 1
    needed = watch.evidence_needed + 0.005 * (
        (wrong and ticket.overruled != 0) - FALSE_ALARM_BUDGET
    )
    watch.evidence_needed = min(max(needed, EVIDENCE_MIN), 0.95)
    pace, margin = 0.001, ERROR_MARGIN
    if outlook.gated:  # A few columns are soon learned again, so a smaller rise is worth acting on.
        margin = min(GATED_MARGIN + watch.usual_error, margin)
        pace *= watch.excess_errors < SUSPECT_ERRORS  # It must not become usual in the meantime.
    watch.usual_error += max(1 / watch.judged, pace) * (wrong - watch.usual_error)
    watch.excess_errors = max(watch.excess_errors + wrong - watch.usual_error - margin, 0.0)
    watch.excess_rows = watch.excess_rows + 1 if watch.excess_errors else 0.0
    # If labels do not come in runs, their age matters little: a ticket can speak for older ones
    # too, so that the weights are ready when labels stop.
    older = ticket.context + int(watch.judged) % 8
    speaks = (
        not outlook.in_runs and ticket.context < older and older // AGES == ticket.context // AGES
    )
    for turn in range(1 + speaks):
        _judge(mixer, ticket, older if turn else ticket.context, step, outlook.in_runs, work)


@kernel_part
def _size_jump(watch: Any, step: Any) -> None:
    """Turn the row's jump into one of a few sizes, against the usual one."""
    if step.jump and step.context < LATE:
        watch.usual_jump += (0.01 if watch.usual_jump else 1.0) * (step.jump - watch.usual_jump)
        step.jump = min(max(int((step.jump - watch.usual_jump) / 8 + 2.5), 0), JUMPS - 1)
    else:
        step.jump = 0


@kernel_part
def _suspect(outlook: Outlook, opinions: Floats, at: int) -> Any:
    """Return the dormant class that the members who rehearse it suspect most, and how much."""
    suspect, evidence = 0, ZERO
    for label in outlook.dormant:
        share = opinions[DISCRIMINANT, at, label]
        if not outlook.reduced:
            trees, neighbours = opinions[TREES, at], opinions[NEIGHBOURS, at]
            share = f32(0.15) * (share + trees[label] / (total(trees) + TINY))
            share += f32(0.4) * neighbours[label] / (total(neighbours) + TINY)
            share += f32(0.3) * opinions[NETWORK, at, label]
        if share > evidence:
            suspect, evidence = label, share
    return suspect, evidence


@kernel_in_place
def mix(mixer: Mixer, outlook: Outlook, history: History, batch: Batch, count: int) -> None:
    opinions, asked = batch.opinions, 0
    for at in range(count):
        step, shares = batch.steps[at], opinions[TREES, at]
        if step.role == ECHO:
            continue
        source = history.sources[find_source(history, step.source)]
        if step.role >= TEACH:
            if redeem_ticket(history, step, batch.steps[step.origin], source, HYBRID_TICKET):
                _learn(mixer, outlook, batch.steps[step.origin], step, shares)
            continue
        open_ticket(step, source, HYBRID_TICKET, outlook.reduced)
        _size_jump(mixer.watch[0], step)
        plain = outlook.plain_nodes[find_leaf(outlook.plain_nodes, batch.rows[at], 0)].child
        for label in range(len(shares)):
            known = label < outlook.plain_counts.shape[2]
            opinions[PLAIN_TREE, at, label] = outlook.plain_counts[plain, 0, label] if known else 0
            for kind in range(2):
                vote = ZERO
                for layer in range(3):
                    vote += outlook.layers[layer] * batch.votes[layer, at, kind, label]
                opinions[TREES + kind, at, label] = vote
        for member in range(REDUCED_VOTERS if outlook.reduced else VOTERS):
            if mixer.heeded[member]:
                _record_vote(opinions[member, at], step.votes[member])
        # Thousands of rows without a class teach the mix to doubt it, so it needs an advocate.
        suspect, evidence = _suspect(outlook, opinions, at)
        _pool(mixer, step, step.context, shares)
        if step.context % AGES >= AGEING and evidence > mixer.watch[0].evidence_needed:
            step.overruled = largest(shares) != suspect
            shares[suspect] = f32(1.1) * shares[largest(shares)]
        announce(history, step, shares, batch.probabilities[asked])
        asked += step.role == ASK
