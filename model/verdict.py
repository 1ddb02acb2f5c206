"""From votes to an answer: each source's history, calibration, and the paper's majority."""

from typing import Any, NamedTuple

import numpy as np

from redpso.model.arrays import Doubles, Floats, Records
from redpso.model.batch import ASK, ECHO, TEACH, Batch
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import ONE, TINY, add, clear, f32, largest, total

SOURCES_MAX = 4_096
PROBES = 16  # A new source takes the place of the least recently heard of this many.
NO_LABEL = 255
SOURCE = np.dtype(
    [
        ("name", "<u4"),
        ("heard", "<u4"),  # The clock when it was last heard; 0 for a free place.
        ("sequence", "<u4"),  # How many of its rows have been predicted.
        ("labelled", "<u4"),  # The sequence of its newest labelled row.
        ("label", "<u4"),
    ]
)
CLOCK, DELAY, EVICTED = range(3)  # In `totals`.

AGE_LIMITS = (1, 5, 50, 1_500)  # In rows of the source, since the one with the newest label.
AGES = len(AGE_LIMITS) + 1
CONTEXTS = 2 * AGES  # In either mode.
BINS = 16
PAPER_TICKET = 1


class History(NamedTuple):
    sources: Records  # SOURCE[SOURCES_MAX], a hash table
    totals: Doubles  # [3]
    calibration: Doubles  # [CONTEXTS, BINS, 2]: rows, and hits beyond what confidence promised


def new_history() -> History:
    return History(np.zeros(SOURCES_MAX, SOURCE), np.zeros(3), np.zeros((CONTEXTS, BINS, 2)))


@kernel_part
def find_source(history: History, name: int) -> int:
    sources = history.sources
    history.totals[CLOCK] = history.totals[CLOCK] + 1 if history.totals[CLOCK] < 2**32 - 1 else 1
    place = name % SOURCES_MAX
    for probe in range(PROBES):
        at = (name + probe) % SOURCES_MAX
        if sources[at].name == name and sources[at].heard:
            sources[at].heard = history.totals[CLOCK]
            return at
        if sources[at].heard < sources[place].heard:
            place = at
    source = sources[place]
    history.totals[EVICTED] += source.heard != 0
    source.name, source.heard = name, history.totals[CLOCK]
    source.sequence, source.labelled, source.label = 0, 0, NO_LABEL
    return place


@kernel_part
def open_ticket(step: Any, source: Any, maker: int, reduced: bool) -> None:
    """Number a predicted row, and note how old its source's newest label is."""
    source.sequence += 1
    age = np.uint32(source.sequence - source.labelled)
    context: Any = 0
    for limit in AGE_LIMITS:
        context += age > limit or source.label == NO_LABEL
    step.sequence, step.maker, step.newest_label = source.sequence, maker, source.label
    step.context = context + AGES * reduced


@kernel_in_place
def number_rows(history: History, steps: Records, count: int, maker: int) -> None:
    """Give tickets to rows that come before any label, so that their labels' delay is known."""
    for at in range(count):
        source = history.sources[find_source(history, steps[at].source)]
        open_ticket(steps[at], source, maker, False)


@kernel_part
def _bin(confidence: float) -> int:
    """Bins narrow toward certainty, where most predictions are."""
    return min(max(int(BINS * np.sqrt(1 - confidence)), 0), BINS - 1)


@kernel_part
def redeem_ticket(history: History, step: Any, ticket: Any, source: Any, maker: int) -> bool:
    """Note a label against its row's ticket; return whether the ticket can judge the voters."""
    delay = np.uint32(source.sequence - ticket.sequence)
    if ticket.maker != maker or ticket.context >= CONTEXTS or delay >= 2**31:
        return False
    if delay <= np.uint32(source.sequence - source.labelled):
        source.labelled, source.label = ticket.sequence, step.label
    history.totals[DELAY] += 0.01 * (delay - history.totals[DELAY])
    if ticket.confidence == 0:  # There was nothing to choose between yet.
        return False
    confidence = ticket.confidence / 65_535
    tally = history.calibration[ticket.context, _bin(confidence)]
    weight = 1.0 if step.role == TEACH else 0.1  # The rows of a range are all but the same case.
    keep = 1 - 0.002 * weight
    tally[0] = keep * tally[0] + weight
    tally[1] = keep * tally[1] + weight * ((ticket.answer == step.label) - confidence)
    return True


@kernel_part
def announce(history: History, step: Any, shares: Floats, probabilities: Doubles) -> None:
    """Answer with the largest share, and correct its probability by the record of such answers."""
    answer, classes = largest(shares), len(shares)
    step.answer, step.confidence = answer, 0
    probabilities[0] = 1.0
    if classes == 1:
        return
    rest = runner_up = 0.0
    for label in range(classes):
        probabilities[label] = shares[label] + 1e-9 if shares[label] >= 0 else 1e-9
        if label != answer:
            rest += probabilities[label]
            runner_up = max(runner_up, probabilities[label])
    confidence = probabilities[answer] / (probabilities[answer] + rest)
    step.confidence = max(1, int(confidence * 65_535))
    tally = history.calibration[step.context, _bin(step.confidence / 65_535)]
    confidence = min(confidence + tally[1] / (tally[0] + 20), 1 - 1e-4)
    confidence = max(confidence, runner_up / (rest + runner_up) + 1e-6)  # It stays the likeliest.
    for label in range(classes):
        probabilities[label] *= (1 - confidence) / rest
    probabilities[answer] = confidence


@kernel_in_place
def elect(history: History, weights: Doubles, hits: Doubles, batch: Batch, count: int) -> None:
    """Answer by the layers' majorities and weights, and count each layer's `hits`."""
    asked = 0
    for at in range(count):
        step, shares = batch.steps[at], batch.opinions[0, at]
        if step.role == ECHO:
            continue
        source = history.sources[find_source(history, step.source)]
        clear(shares)
        for layer in range(len(weights)):
            votes = batch.votes[layer, at, 0]
            choice = largest(votes)
            if step.role >= TEACH:
                hits[layer] += choice == step.label
            shares[choice] += weights[layer]
            # Too little to overturn a majority: it breaks ties and ranks the other classes.
            add(shares, votes, f32(1e-3) * ONE / (total(votes) + TINY))
        if step.role >= TEACH:
            redeem_ticket(history, step, batch.steps[step.origin], source, PAPER_TICKET)
        else:
            open_ticket(step, source, PAPER_TICKET, False)
            announce(history, step, shares, batch.probabilities[asked])
            asked += step.role == ASK
