"""Finding things in a decoded message by paths such as `deviceInfo.deviceName`."""

from typing import Any

Item = dict[Any, Any]


def find(item: Item, path: str, remove: bool = False) -> Any:
    """Return what is at `path`, or None. A key may itself hold dots."""
    while path not in item:
        key, _, path = path.partition(".")
        inner = item.get(key)
        if not path or type(inner) is not dict:
            return None
        item = inner
    return item.pop(path) if remove else item[path]
