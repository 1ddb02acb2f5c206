"""The parts of one state directory, opened together."""

from collections import Counter
from pathlib import Path

from redpso.state.clock import SteadyClock
from redpso.state.database import Database
from redpso.state.journal import Journal
from redpso.state.matcher import Matcher
from redpso.state.outbox import Outbox
from redpso.state.range_queue import RangeQueue
from redpso.state.receipts import Receipts
from redpso.state.shelf import Shelf
from redpso.state.upkeep import Retention, Upkeep

FILE_NAME = "store.sqlite"


class Store:
    def __init__(self, folder: Path, retention: Retention, journal_at_least: int) -> None:
        self.totals: Counter[str] = Counter()
        self.clock = SteadyClock()
        self.receipts = Receipts()
        self.database = database = Database(folder / FILE_NAME)
        try:
            self.journal = Journal(database, at_least=journal_at_least)
            self.matcher = Matcher(database, self.totals, self.clock)
            self.shelf = Shelf(database, self.totals)
            self.range_queue = RangeQueue(database, self.totals)
            self.outbox = Outbox(database, self.totals)
            self.upkeep = Upkeep(database, self.matcher, self.shelf, self.totals, retention)
        except BaseException:
            database.close()
            raise

    @property
    def put_off(self) -> int:
        """How many labels wait on disk to be learned."""
        return self.shelf.count + self.range_queue.count


def set_aside(folder: Path) -> None:
    """Move a damaged database out of the way, and keep it."""
    for suffix in ("-wal", ""):
        file = folder / (FILE_NAME + suffix)
        if file.exists():
            file.replace(folder / f"damaged.sqlite{suffix}")
