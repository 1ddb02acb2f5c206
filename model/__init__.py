"""Rows become predictions, and labelled rows teach."""

lazy from redpso.model.estimator import RedPSO  # river and numba take seconds to import.

__all__ = ["RedPSO"]
