"""Keeps what senders wrote from acting on a log or a terminal."""


def printable(text: str) -> str:
    """Spell out line breaks and terminal codes, which a sender may have put into its text."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
