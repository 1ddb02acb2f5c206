"""Replicator dynamics: which types grow and shrink, and what each layer's vote is worth."""

import math

import numpy as np

from redpso.model.arrays import Doubles

FIRST_LAYER_WEIGHTS = (1.0, 2.0, 4.0)
ALPHA = 2.0
LAYER_WEIGHT_MIN = 0.01
ROUNDING = 1e-9  # Equal accuracies may differ from their own mean by this much.


def replicate(accuracies: list[float], sizes: list[int]) -> list[int]:
    """Return, per type of a layer, the weight of the tree it gains or minus the trees it loses.

    Equations 5 and 6 floor (gap x trees), which is 0 for any gap under 1 / trees. So equation 9
    decides who grows, and the amount is at least 1. A type always keeps one tree.
    """
    mean, changes = sum(accuracies) / len(accuracies), []
    for accuracy, size in zip(accuracies, sizes, strict=True):
        amount = max(1, math.floor(abs(accuracy - mean) * size + ROUNDING))
        changes.append(amount if accuracy - mean >= -ROUNDING else -min(amount, size - 1))
    return changes


def reweigh(weights: Doubles, accuracies: Doubles) -> Doubles:
    """Return the layers' weights after a block (equation 7), kept positive."""
    moved: Doubles = weights + ALPHA * (accuracies - sum(accuracies.tolist()) / len(accuracies))
    return np.maximum(moved, LAYER_WEIGHT_MIN)
