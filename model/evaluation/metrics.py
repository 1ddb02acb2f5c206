"""Scores of a run. A row without an answer counts as wrong."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from redpso.model.evaluation.stream import NONE, Codes

CALIBRATION_BINS = 15


@dataclass(frozen=True)
class Scores:
    accuracy: float
    balanced_accuracy: float
    recall: dict[str, float]
    kappa: float
    kappa_m: float
    kappa_t: float
    calibration_error: float | None


def score(
    truth: Codes,
    answers: Codes,
    confidence: NDArray[np.float64],
    classes: list[str],
    *,
    majority: Codes,
    no_change: Codes,
) -> Scores:
    """Score `answers`; `majority` and `no_change` are the baselines' answers to the same rows."""
    right = answers == truth
    accuracy = float(right.mean())
    actual = np.bincount(truth, minlength=len(classes))
    predicted = np.bincount(answers[answers != NONE], minlength=len(classes))
    found = np.bincount(truth[right], minlength=len(classes))
    recall = {classes[at]: float(found[at] / actual[at]) for at in np.flatnonzero(actual)}
    return Scores(
        accuracy=accuracy,
        balanced_accuracy=sum(recall.values()) / len(recall),
        recall=recall,
        kappa=_gain(accuracy, float((actual / len(truth)) @ (predicted / len(truth)))),
        kappa_m=_gain(accuracy, float((majority == truth).mean())),
        kappa_t=_gain(accuracy, float((no_change == truth).mean())),
        calibration_error=calibration_error(right, confidence),
    )


def _gain(accuracy: float, baseline: float) -> float:
    """Return the share of the baseline's errors that are avoided: 0 if it makes none."""
    return (accuracy - baseline) / (1 - baseline) if baseline < 1 else 0.0


def calibration_error(right: NDArray[np.bool_], confidence: NDArray[np.float64]) -> float | None:
    """Return the mean gap between confidence and accuracy, over bins of equal width."""
    stated = ~np.isnan(confidence)
    if not stated.any():
        return None
    bins = np.minimum(confidence[stated] * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    gaps = np.bincount(bins, weights=confidence[stated] - right[stated])
    return float(np.abs(gaps).sum() / stated.sum())


def moving_accuracy(right: NDArray[np.bool_], window: int) -> NDArray[np.float64]:
    """Return, for each row, the accuracy over the `window` rows that end with it."""
    totals = np.concatenate([[0], np.cumsum(right)])
    ends = np.arange(1, len(totals))
    starts = np.maximum(ends - window, 0)
    return np.asarray((totals[ends] - totals[starts]) / (ends - starts), np.float64)
