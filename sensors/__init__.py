"""Bytes and files become readings, readings become rows, and label messages become labels."""
