"""Recognises what is on a broker, and proposes settings for it."""
