"""Signals about a stream and its model: novelty, drift, and which labels to ask for."""
