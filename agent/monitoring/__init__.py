"""Alarms, scores and history, and the places where people look at them."""
