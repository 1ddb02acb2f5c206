"""The topics that the agent publishes on."""

import re
from functools import lru_cache
from urllib.parse import quote

# What would split a level or act as a wildcard, and the code points for which brokers hang up.
_NONCHARACTERS = "".join(chr(plane << 16 | end) for plane in range(17) for end in (0xFFFE, 0xFFFF))
_UNSAFE = re.compile(f"[/+#%\x00-\x1f\x7f-\x9f\ufdd0-\ufdef{_NONCHARACTERS}]")


def agent_topic(name: str, kind: str) -> str:
    return f"redpso/{name}/{kind}"


@lru_cache(maxsize=4096)
def source_topic(name: str, source: str, kind: str) -> str:
    """Return the topic for one source, percent-encoded so that it stays within its level."""
    level = _UNSAFE.sub(lambda match: quote(match[0], safe=""), source)
    return f"redpso/{name}/{level}/{kind}"
