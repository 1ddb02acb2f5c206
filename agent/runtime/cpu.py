"""How much CPU there is to be had, and what is the likely reason when it is short."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from redpso.agent.runtime.governor import Load

_THROTTLING_MILLIDEGREES = 80_000  # Where a Raspberry Pi starts to slow down.
_TRIAL_S = 0.3  # Several periods of a cgroup's quota.


def cpu_on_offer() -> float:
    """Ask for a whole core for a moment, and return the share that this process was given."""
    work = bytes(1 << 20)
    wall, cpu = time.monotonic(), time.process_time()
    while time.monotonic() - wall < _TRIAL_S:
        hashlib.sha256(work)  # It releases the GIL.
    return (time.process_time() - cpu) / (time.monotonic() - wall)


class Causes:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._throttled = self._throttled_periods()

    def likely(self, load: Load) -> str:
        before, self._throttled = self._throttled, self._throttled_periods()
        if self._throttled > before:
            return "the cgroup's CPU quota"
        if self._hottest() >= _THROTTLING_MILLIDEGREES:
            return "heat"
        if load.cpu < 0.75 * load.busy:
            return "other processes"
        return "more input than this CPU can learn from"

    def _throttled_periods(self) -> int:
        """Add up the counts of our cgroup and of those above it, in version 1 or 2."""
        return sum(
            int(line.split()[1])
            for folder in self._cgroup_folders()
            for line in _lines(folder / "cpu.stat")
            if line.startswith("nr_throttled ")
        )

    def _cgroup_folders(self) -> list[Path]:
        groups = {}
        for line in _lines(self._root / "proc/self/cgroup"):
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                groups["cgroup" if controllers else "cgroup2"] = Path(path.lstrip("/"))
        folders = []
        for line in _lines(self._root / "proc/self/mounts"):
            _, mount, kind, options, *_ = line.split()
            if kind in groups and (kind == "cgroup2" or "cpu" in options.split(",")):
                chain = groups[kind], *groups[kind].parents
                folders += [self._root / mount.lstrip("/") / group for group in chain]
        return folders

    def _hottest(self) -> int:
        files = self._root.glob("sys/class/thermal/thermal_zone*/temp")
        return max((int(line) for file in files for line in _lines(file)), default=0)


def _lines(file: Path) -> list[str]:
    with suppress(OSError):
        return file.read_text(errors="replace").splitlines()
    return []
