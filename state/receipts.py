"""Which MQTT packets have been seen, so that one delivered again counts once."""

import zlib

REMEMBERED = 16_384  # More than can be unacknowledged, and far fewer than ids before they wrap.
_IDS = 65_535
_PROOF_OF_COUNTING = 10  # Not every broker numbers its packets one after another.


def checksum_of(topic: str, payload: bytes) -> int:
    return zlib.crc32(payload, zlib.crc32(topic.encode()))


class Receipts:
    def __init__(self) -> None:
        self._checksums: dict[int, int] = {}
        self._last_id = 0
        self._consecutive = 0
        self.unsaved: list[int] = []  # For the journal: id << 32 | checksum, or 0 for a reset.

    def is_repeat(self, packet_id: int, dup: bool, topic: str, payload: bytes) -> bool:
        """Record a packet. The DUP flag alone proves nothing: unread packets carry it too."""
        checksum = checksum_of(topic, payload)
        if dup and self._checksums.get(packet_id) == checksum:
            return True
        self._remember(packet_id, checksum)
        self.unsaved.append(packet_id << 32 | checksum)
        return False

    def skipped(self, packet_id: int) -> int:
        """Return how many messages the broker numbered, and then dropped, before this one."""
        gap = (packet_id - self._last_id - 1) % _IDS
        self._last_id = packet_id
        if gap == 0:
            self._consecutive += 1
        return gap if self._consecutive >= _PROOF_OF_COUNTING and gap < _IDS // 2 else 0

    def reset(self) -> None:
        """A new session numbers its packets afresh."""
        self._checksums.clear()
        self._last_id = self._consecutive = 0
        self.unsaved.append(0)

    def recall(self, saved: list[int]) -> None:
        for receipt in saved:
            if receipt:
                self._remember(receipt >> 32, receipt & 0xFFFFFFFF)
            else:
                self._checksums.clear()

    def _remember(self, packet_id: int, checksum: int) -> None:
        self._checksums[packet_id] = checksum
        self._checksums.pop((packet_id - REMEMBERED - 1) % _IDS + 1, None)
