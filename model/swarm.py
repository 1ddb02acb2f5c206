"""The non-canonical particle swarm, in which a particle is a type's set of features."""

import math
from dataclasses import dataclass

import numpy as np

BETAS = (1.0, 0.7, 0.4)  # From the layer with the narrowest subspaces to the widest.


@dataclass(slots=True)
class Particle:
    features: set[int]
    best: set[int]  # pbest
    best_accuracy: float = 0.0


def round_share(share: float, count: int) -> int:
    """Round to the nearest, halves up, and to at least 1."""
    return max(1, math.floor(share * count + 0.5 + 1e-9))


def sample(features: set[int], count: int, rng: np.random.Generator) -> set[int]:
    return set(rng.permutation(sorted(features))[:count].tolist())


def move(
    features: set[int], pbest: set[int], gbest: set[int], velocity: float, rng: np.random.Generator
) -> set[int]:
    """Swap the share `velocity` of the features that could be swapped for the two optima's."""
    gained = (gbest & pbest) - features or (gbest | pbest) - features
    lost = features - (gbest & pbest)
    count = math.floor(velocity * min(len(gained), len(lost)) + 0.5)
    return features - sample(lost, count, rng) | sample(gained, count, rng) if count else features


def fly(
    particles: list[Particle],
    accuracies: list[float],
    beta: float,
    full_speed_gap: float,
    rng: np.random.Generator,
) -> None:
    """Make one iteration of Algorithm 2 for a layer; gbest is the best type of this block."""
    top = max(accuracies)
    gbest = particles[accuracies.index(top)].features
    for particle, accuracy in zip(particles, accuracies, strict=True):
        if accuracy >= particle.best_accuracy:
            particle.best, particle.best_accuracy = particle.features, accuracy
        distance = (top + particle.best_accuracy) / 2 - accuracy
        velocity = beta * min(1.0, distance / full_speed_gap)
        particle.features = move(particle.features, particle.best, gbest, velocity, rng)
