"""Comparing learners over many streams, after Demšar (2006)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats


@dataclass(frozen=True)
class Ranking:
    average_ranks: list[float]  # 1 is best.
    friedman_statistic: float
    friedman_p: float
    critical_difference: float  # Nemenyi: average ranks that are further apart differ.


def rank(accuracy: NDArray[np.float64], alpha: float = 0.05) -> Ranking:
    """Rank three or more learners by `accuracy` (float64[streams, learners])."""
    streams, learners = accuracy.shape
    friedman = stats.friedmanchisquare(*accuracy.T)
    q = stats.studentized_range.ppf(1 - alpha, learners, np.inf) / np.sqrt(2)
    return Ranking(
        average_ranks=stats.rankdata(-accuracy, axis=1).mean(axis=0).tolist(),
        friedman_statistic=float(friedman.statistic),
        friedman_p=float(friedman.pvalue),
        critical_difference=float(q * np.sqrt(learners * (learners + 1) / (6 * streams))),
    )
