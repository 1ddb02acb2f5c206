"""Talks to systemd: the notify socket, the watchdog's period, and journald's log levels."""

import logging
import os
import socket
import sys
from contextlib import suppress

from redpso.agent.text import printable


def notify(*assignments: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        address = "\0" + address[1:] if address.startswith("@") else address
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
            sender.sendto("\n".join(assignments).encode(), socket.MSG_DONTWAIT, address)


def watchdog_s() -> float | None:
    for_us = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    microseconds = os.environ.get("WATCHDOG_USEC")
    return int(microseconds) / 1e6 if microseconds and for_us else None


class LineFormatter(logging.Formatter):
    """One line for each record. For journald, which adds the time, it starts with its priority."""

    def __init__(self) -> None:
        stream = os.fstat(sys.stderr.fileno())
        self._journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
        super().__init__(
            "%(message)s" if self._journal else "%(asctime)s %(levelname)s %(message)s"
        )

    def format(self, record: logging.LogRecord) -> str:
        line = printable(super().format(record))
        priority = {logging.INFO: 6, logging.WARNING: 4}.get(record.levelno, 3)
        return f"<{priority}>{line}" if self._journal else line
