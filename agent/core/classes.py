"""Which class of the model a label stands for."""

from redpso.model.schema import CLASSES_MAX


class ClassNames:
    """A label that differs from a class only in case is that class, unless it is one letter."""

    def __init__(self, classes: list[str]) -> None:
        self._known = {name: name for name in classes}
        self._by_key = {_key(name): name for name in reversed(classes)}

    def of(self, label: str) -> str | None:
        """Return the class, or None if it would be one too many."""
        name = self._known.get(label) or self._by_key.get(_key(label))
        if name is None and len(self._known) < CLASSES_MAX:
            name = self._known[label] = self._by_key[_key(label)] = label
        return name


def _key(label: str) -> str:
    return label.casefold() if len(label) > 1 else label
