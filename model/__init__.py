"""Rows become predictions, and labelled rows teach."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from redpso.model.estimator import RedPSO

__all__ = ["RedPSO"]


def __getattr__(name: str) -> Any:
    # Importing river and numba takes seconds, and most commands need neither.
    if name == "RedPSO":
        from redpso.model.estimator import RedPSO

        return RedPSO
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
