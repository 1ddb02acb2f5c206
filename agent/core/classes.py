"""Which class of the model a label stands for."""

from redpso.model.variants import CLASSES_MAX
from redpso.sensors.values import class_key


class ClassNames:
    """A label that differs from a class only in case is that class."""

    def __init__(self, classes: list[str]) -> None:
        self._known = {name: name for name in classes}
        self._by_key = {class_key(name): name for name in reversed(classes)}

    def of(self, label: str) -> str | None:
        """Return the class, or None if it would be one too many."""
        name = self._known.get(label) or self._by_key.get(class_key(label))
        if name is None and len(self._known) < CLASSES_MAX:
            name = self._known[label] = self._by_key[class_key(label)] = label
        return name
