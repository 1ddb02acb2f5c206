"""The sliding window, which turns readings into rows."""

from redpso.sensors.window.window import Window

__all__ = ["Window"]
