"""How long a source may be quiet before that is news."""

import math

from msgspec import Struct

from redpso.agent.monitoring.records import Count, Seconds, Share

BEAT_MIN_S = 1.0  # Rows that come closer together are one beat.
BEATS_MIN = 20
PATIENCE = 5
REGULAR_MIN_S = 120.0
IRREGULAR_MIN_S = 26 * 3_600.0  # A device that reports on change may say nothing all night.
IRREGULAR_SHARE = 0.12
MEMORY_S = 14 * 86_400.0


class Rhythm(Struct, gc=False):
    beat: Seconds = 0.0
    beats: Count = 0
    gap_s: Seconds = 0.0
    longest_gap_s: Seconds = 0.0
    outage_s: Seconds = 0.0
    irregularity: Share = 0.0  # The share of gaps that were unlike the one before.

    def add_beat(self, now: float) -> None:
        gap_s, self.beat = now - self.beat, now
        self.beats += 1
        if self.beats == 1 or gap_s < 0:
            return
        kept = MEMORY_S / (MEMORY_S + gap_s)
        self.outage_s *= kept
        if gap_s > REGULAR_MIN_S and gap_s > self.limit_s():
            # One outage says nothing about the rhythm. A second may be the next night or weekend.
            gap_s, self.outage_s = min(gap_s, self.outage_s), gap_s
        else:
            unlike = self.beats > 2 and abs(gap_s - self.gap_s) > 5 + (gap_s + self.gap_s) / 2
            self.irregularity += (unlike - self.irregularity) / BEATS_MIN
            self.gap_s = gap_s
            self.longest_gap_s *= kept
        if gap_s > self.longest_gap_s:
            self.longest_gap_s = gap_s

    def limit_s(self) -> float:
        if self.beats < BEATS_MIN:
            return math.inf
        least_s = IRREGULAR_MIN_S if self.irregularity > IRREGULAR_SHARE else REGULAR_MIN_S
        return max(least_s, PATIENCE * self.longest_gap_s)
