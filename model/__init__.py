"""Rows become predictions, and labelled rows teach."""
