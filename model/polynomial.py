"""Polynomial boundaries on a few columns, one between each two classes.

Each is a Bayesian probit regression, fitted in one pass by assumed-density filtering (Opper, "A
Bayesian approach to on-line learning"). Its covariance tells it which way the boundary is still
free to move, so a sharp, curved boundary takes it a fraction of the rows that a network needs.
"""

import math
from functools import cache
from itertools import combinations_with_replacement, permutations
from typing import Any, NamedTuple

import numpy as np

from redpso.model.arrays import Floats, Ints, Plain, Records, aligned, dump, load, within
from redpso.model.batch import TEACH
from redpso.model.jit import kernel_in_place, kernel_part
from redpso.model.maths import ONE, add, clamp, clear, dot, f32, total
from redpso.model.memory import Rows

DEGREE_MAX = 4
TERMS_MAX = 128
PAIRS_MAX = 28  # Of classes.
CELLS_MAX = 50_000  # Of all covariances together.
INPUT_MAX = f32(4)
INPUT_GAIN = f32(0.4)  # The less, the more it prefers low degrees.
BLUR = f32(1e-5)  # The variance of the noise in a score.
SLIPS = 0.01  # The share of labels that are taken to be plain wrong.
SURE = f32(3)  # A row that is right by this many deviations teaches nothing.
CLEAR = f32(8)  # Beyond this many usual deviations, a row's own is not worth working out.


class Polynomial(NamedTuple):
    recipe: Ints  # [terms, 2]: each term is an earlier one times a column; the first is 1
    weights: Floats  # [pairs, terms]
    roots: Floats  # [pairs, terms, terms]: square roots of covariances, which rounding cannot spoil
    usual: Floats  # [pairs]: the deviation of a score, lately
    work: Floats  # [3, terms]


def degree_for(columns: int, classes: int) -> int:
    """Return the highest degree that is cheap enough."""
    pairs = math.comb(classes, 2)
    most = min(TERMS_MAX, math.isqrt(CELLS_MAX // pairs)) if 0 < pairs <= PAIRS_MAX else 0
    return sum(math.comb(columns + degree, degree) <= most for degree in range(1, DEGREE_MAX + 1))


@cache
def _terms(columns: int, degree: int) -> tuple[Ints, Floats]:
    """Return the terms' recipe and prior. As in a polynomial kernel, it favours no direction."""
    terms = [
        term
        for size in range(degree + 1)
        for term in combinations_with_replacement(range(columns), size)
    ]
    recipe = [(terms.index(term[:-1]), term[-1]) for term in terms[1:]]
    orderings = [len(set(permutations(term))) for term in terms]
    return np.array([(0, 0), *recipe]), np.diag(np.sqrt(orderings, dtype=np.float32))


def new_polynomial(columns: Ints, classes: int) -> Polynomial:
    recipe, prior = _terms(len(columns), degree_for(len(columns), classes))
    pairs, terms = math.comb(classes, 2), len(recipe)
    model = Polynomial(
        np.column_stack([recipe[:, 0], columns[recipe[:, 1]]]),
        aligned((pairs, terms)),
        aligned((pairs, terms, terms)),
        np.ones(pairs, np.float32),
        aligned((3, terms)),
    )
    model.roots[:] = prior
    return model


def _arrays(model: Polynomial) -> Plain:
    return {"weights": model.weights, "roots": model.roots, "usual": model.usual}


def dump_polynomial(model: Polynomial) -> Plain:
    return dump(_arrays(model))


def load_polynomial(saved: Plain, columns: Ints, classes: int) -> Polynomial:
    model = new_polynomial(columns, classes)
    load(saved, _arrays(model))
    within(model.weights, -1e9, 1e9, "a polynomial's weight")
    within(model.roots, -1e3, 1e3, "a polynomial's covariance")
    within(model.usual, 1e-6, 1e9, "a polynomial's deviation")
    return model


@kernel_part
def _expand(model: Polynomial, row: Floats) -> None:
    terms = model.work[0]
    terms[0] = ONE
    for at in range(1, len(terms)):
        earlier, column = np.uint64(model.recipe[at, 0]), np.uint64(model.recipe[at, 1])
        terms[at] = terms[earlier] * (INPUT_GAIN * clamp(row[column], -INPUT_MAX, INPUT_MAX))


@kernel_part
def _deviation(model: Polynomial, pair: int) -> Any:
    terms, loads = model.work[0], model.work[1]
    for at in range(len(terms)):
        loads[at] = dot(model.roots[pair, at], terms)
    return np.sqrt(dot(loads, loads) + BLUR)


@kernel_part
def _chance(z: Any) -> Any:
    return SLIPS + (0.5 - SLIPS) * math.erfc(-z / math.sqrt(2))


@kernel_part
def _teach_pair(model: Polynomial, pair: int, side: Any) -> None:
    terms, loads, shift = model.work[0], model.work[1], model.work[2]
    margin = side * dot(model.weights[pair], terms)
    if margin > CLEAR * model.usual[pair]:
        return
    deviation = _deviation(model, pair)
    model.usual[pair] += f32(0.05) * (deviation - model.usual[pair])
    z = margin / deviation
    if z > SURE:
        return
    pull = math.exp(-z * z / 2) / math.sqrt(2 * math.pi) / _chance(z)
    narrowing = max(pull * (pull + z), 0.0) / deviation**2
    root = model.roots[pair]
    clear(shift)
    for at in range(len(terms)):
        add(shift, root[at], loads[at])
    add(model.weights[pair], shift, f32(side * pull / deviation))
    # This is Potter's update, which takes `narrowing` times `shift` squared off the covariance.
    rate = f32(narrowing / (1 + math.sqrt(max(1 - narrowing * dot(loads, loads), 0.0))))
    for at in range(len(terms)):
        add(root[at], shift, -rate * loads[at])


@kernel_part
def _pair(high: int, low: int) -> int:
    return high * (high - 1) // 2 + low


@kernel_in_place
def fit_polynomial(model: Polynomial, kept: Rows, first: int, end: int, classes: int) -> None:
    for row in range(first, end):
        _expand(model, kept.scaled[row])
        label: Any = np.int64(kept.tags[row].label)
        for other in range(classes):
            if other != label:
                pair = _pair(max(label, other), min(label, other))
                _teach_pair(model, pair, ONE if label > other else -ONE)


@kernel_in_place
def run_polynomial(
    model: Polynomial, kept: Rows, steps: Records, scaled: Floats, opinions: Floats, count: int
) -> None:
    """A class is as likely as it is against its strongest rival."""
    for at in range(count):
        step, shares = steps[at], opinions[at]
        if step.role >= TEACH:
            row: Any = np.int64(step.remembered)
            fit_polynomial(model, kept, row, row + 1, len(shares))
            continue
        _expand(model, scaled[at])
        for high in range(len(shares)):
            shares[high] = ONE
            for low in range(high):
                pair = _pair(high, low)
                score, deviation = dot(model.weights[pair], model.work[0]), model.usual[pair]
                if abs(score) <= CLEAR * deviation:
                    deviation = _deviation(model, pair)
                chance = f32(_chance(score / deviation))
                shares[high], shares[low] = (
                    min(shares[high], chance),
                    min(shares[low], ONE - chance),
                )
        mass = total(shares)
        for label in range(len(shares)):
            shares[label] /= mass
