"""Test-then-train evaluation: streams, contenders, metrics, rank tests and the plot."""
