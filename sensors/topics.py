"""MQTT topic filters that can name a source."""

from collections.abc import Iterable
from itertools import combinations, zip_longest

from redpso.sensors.names import matcher
from redpso.sensors.values import canonical

SOURCE = "{source}"
DEFAULT_SOURCE = "default"

# Where ESPHome, Tasmota and Homie devices describe themselves.
is_discovery = matcher(
    [
        "esphome/discover",
        "esphome/discover/*",
        "esphome/ping/*",
        "tasmota/discovery/*",
        "homie/*/$*",
    ]
)


class TopicPattern:
    """An MQTT filter in which `{source}` stands for one level."""

    def __init__(self, pattern: str) -> None:
        levels = pattern.split("/")
        plain = [level for level in levels if level not in ("+", "#", SOURCE)]
        if (
            not pattern
            or any(mark in level for level in plain for mark in "+#{}\0")
            or "#" in levels[:-1]
            or levels.count(SOURCE) > 1
        ):
            raise ValueError(
                f"topic is {pattern!r}. Give +, # and {SOURCE} a whole level each, "
                f"with # last and {SOURCE} at most once."
            )
        if levels[0] in ("$share", "$queue"):
            raise ValueError(
                f"topic is {pattern!r}, a shared subscription, but windows and labels need every "
                "message of a source. Remove the prefix, and give each agent its own topics."
            )
        self.names_source = SOURCE in levels
        self.has_wildcard = "+" in levels or "#" in levels
        self.filter = pattern.replace(SOURCE, "+")
        self._source_at = levels.index(SOURCE) if self.names_source else None

    def matches(self, topic: str) -> bool:
        return overlap(self.filter, topic)

    def split(self, topic: str) -> tuple[str | None, str]:
        """Return the source that a matching topic names, and the topic without that level."""
        if self._source_at is None:
            return None, topic
        levels = topic.split("/")
        return canonical(levels.pop(self._source_at), "source"), "/".join(levels)


def overlap(first: str, second: str) -> bool:
    """Tell whether some topic matches both filters."""
    if {first[:1], second[:1]} in ({"$", "#"}, {"$", "+"}):  # Wildcards skip the broker's topics.
        return False
    for pair in zip_longest(first.split("/"), second.split("/")):
        if "#" in pair:
            return True
        if None in pair or (pair[0] != pair[1] and "+" not in pair):
            return False
    return True


def disjoint(filters: Iterable[str]) -> list[str]:
    """Cover `filters` with ones that do not overlap: a broker may send a copy for each match."""
    cover = list(dict.fromkeys(filters))
    while pair := next((pair for pair in combinations(cover, 2) if overlap(*pair)), None):
        cover = [*(other for other in cover if other not in pair), _union(*pair)]
    return cover


def _union(first: str, second: str) -> str:
    levels = []
    for one, other in zip_longest(first.split("/"), second.split("/")):
        if "#" in (one, other):
            levels.append("#")
            break
        levels.append(one if one == other else "+")
    return "/".join(levels)
