"""The learner as a river classifier."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import base
from river.utils.dataframe import into_frame, into_series, to_native_frame, to_native_series

from redpso.model.learner import MEMORY_MB, Learner
from redpso.model.recognition import Predicted, key_of, key_reader, keys_of
from redpso.model.schema import PANDAS_GAPS
from redpso.model.steps import Answers, Steps
from redpso.model.variants import DEFAULT_VARIANT

LESSONS_WAITING_MAX = 256


class RedPSO(base.Classifier):
    """An ensemble of Hoeffding trees shaped by replicator dynamics and a particle swarm.

    It takes numbers, text (as categories) and missing values, and features and classes that
    appear at any time. A row that is learned after it was predicted is recognised by its values:
    so the model sees how late labels are, and judges its members by what they said at the time.

    Parameters
    ----------
    variant
        `"hybrid"`, or one of the paper's: `"red1"`, `"red2"`, `"red-pso1"`, `"red-pso2"` and
        `"red-pso3"`.
    seed
        The same seed and rows give the same model. None counts as 0.
    mode
        `"red-pso"`, or `"red2"` to give up a little accuracy for speed.
    memory_mb
        The most that the trees may take.
    threads
        How many cores the `*_many` methods may use. Predictions do not depend on it.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from redpso.model import RedPSO
    >>> score = evaluate.progressive_val_score(datasets.Phishing(), RedPSO(), metrics.Accuracy())
    >>> score.get() > 0.89
    True

    References
    ----------
    [^1]: Ghomeshi, Gaber and Kovalchuk. A non-canonical hybrid metaheuristic approach to adaptive
        data stream classification.
    """

    def __init__(
        self,
        variant: str = DEFAULT_VARIANT,
        seed: int | None = None,
        mode: str = "red-pso",
        memory_mb: float = MEMORY_MB,
        threads: int = 1,
    ) -> None:
        self.variant = variant
        self.seed = seed
        self.memory_mb = memory_mb
        self.threads = threads
        self._learner = Learner(variant, seed or 0, memory_mb=memory_mb, threads=threads)
        self.mode = mode
        self._names: dict[Any, str] = {}  # The learner's name for each of the user's labels.
        self._labels: dict[str | None, Any] = {None: None}
        self._lessons = Steps()  # They share a run with the next prediction, which is cheaper.
        self._predicted = Predicted()
        # The latest answers, with their rows' keys. Asking again must not make the labels older.
        self._answered: tuple[list[int], Answers] | None = None
        self._asked_names: list[Any] = []
        self._mixed = False  # Whether the latest frame held more than numbers.
        self._repeats = 0
        self._text_names: list[str] = []
        self._in_order = key_reader({})
        self._latest: tuple[dict[str, Any], int] = {}, key_of(())

    @property
    def mode(self) -> str:
        return self._learner.mode

    @mode.setter
    def mode(self, mode: str) -> None:
        self._learner.mode = mode

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"mode"}

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        row, key = self._keyed(x)
        self._lessons.learn(row, self._name(y), ticket=self._predicted.ticket_for(key))
        self._answered = None
        if len(self._lessons.entries) >= LESSONS_WAITING_MAX:
            self._run()

    def predict_one(self, x: Mapping[Any, Any], **kwargs: Any) -> Any:
        answers, at = self._answer_one(x)
        return self._labels[answers.labels[at]]

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        answers, at = self._answer_one(x)
        labels = map(self._labels.__getitem__, answers.classes)
        return dict(zip(labels, answers.probabilities[at].tolist(), strict=False))

    def learn_many(self, X: Any, y: Any) -> None:
        columns, rows = self._read(into_frame(X))
        labels = into_series(y).to_list()
        if len(labels) != rows:
            raise ValueError(f"X has {rows} rows, but y has {len(labels)} labels.")
        names = {label: self._name(label) for label in dict.fromkeys(labels)}
        tickets = self._predicted.tickets_for(
            keys_of(columns, rows) if self._predicted.keys else []
        )
        self._run()
        lessons = list(map(names.__getitem__, labels))
        self._learner.run_table(columns, np.arange(rows), lessons, tickets=tickets)
        self._answered = None

    def predict_many(self, X: Any) -> Any:
        frame = into_frame(X)
        labels = list(map(self._labels.__getitem__, self._answer_many(frame).labels))
        return to_native_series(labels, name=None, like=frame)

    def predict_proba_many(self, X: Any) -> Any:
        frame = into_frame(X)
        answers = self._answer_many(frame)
        labels = [self._labels[name] for name in answers.classes]
        return to_native_frame(answers.probabilities, like=frame, columns=labels)

    def describe(self) -> dict[str, Any]:
        """Return the features relied on, the sizes of types, the weights and the label delay."""
        self._run()
        description = self._learner.describe()
        return description | {"classes": [self._labels[name] for name in self._learner.classes]}

    def _name(self, label: Hashable) -> str:
        if (name := self._names.get(label)) is None:
            if label is None or repr(label) in PANDAS_GAPS or label != label:
                raise ValueError(f"a label is {label}; leave out the rows that have none.")
            name = self._names[label] = str(len(self._names))
            self._labels[name] = label
        return name

    def _keyed(self, x: Mapping[Any, Any]) -> tuple[dict[str, Any], int]:
        """Return a copy of `x` whose names are text, and its key."""
        try:
            if x == self._latest[0]:  # As when a row is learned at once.
                return self._latest
        except TypeError:  # pandas' NA is neither equal nor unequal.
            pass
        if list(x) != self._text_names:
            row = {str(name): value for name, value in x.items()}
            self._text_names, self._in_order = list(row), key_reader(row)
        else:
            row = dict(x)
        self._latest = row, key_of(self._in_order(row))
        return self._latest

    def _read(self, frame: Any) -> tuple[dict[str, NDArray[Any]], int]:
        columns = _columns(frame, self._mixed)
        self._mixed = any(values.dtype.hasobject for values in columns.values())
        return columns, len(frame)

    def _run(self) -> Answers:
        steps, self._lessons = self._lessons, Steps()
        return self._learner.run(steps)

    def _answer_one(self, x: Mapping[Any, Any]) -> tuple[Answers, int]:
        row, key = self._keyed(x)
        if self._answered:
            keys, answers = self._answered
            if keys and keys[at := self._repeats % len(keys)] == key and self._same(x):
                self._repeats += 1
                self._predicted.add(key, answers.tickets[at])  # It may be a row of its own.
                return answers, at
        self._lessons.predict(row)
        answers = self._run()
        self._asked_names, self._answered, self._repeats = list(x), ([key], answers), 0
        self._predicted.add(key, answers.tickets[0])
        return answers, 0

    def _same(self, names: Any) -> bool:
        return list(names) == self._asked_names

    def _answer_many(self, frame: Any) -> Answers:
        columns, rows = self._read(frame)
        keys, names = keys_of(columns, rows), frame.columns
        if self._answered and self._answered[0] == keys and self._same(names):
            return self._answered[1]
        self._run()
        self._asked_names = list(names)
        answers = self._learner.run_table(columns, np.arange(rows), [None] * rows)
        self._answered, self._repeats = (keys, answers), 0
        self._predicted.extend(keys, answers.tickets)
        return answers


def _columns(frame: Any, mixed: bool) -> dict[str, NDArray[Any]]:
    """Numbers are far quicker taken at once, but trying that is slow if a frame is `mixed`."""
    with suppress(TypeError):  # Dates and numbers have no common type.
        if not mixed and (table := np.asarray(frame.to_native())).dtype.kind in "fiub":
            return dict(zip(map(str, frame.columns), table.T, strict=True))
    columns = {}
    for series in frame.iter_columns():
        values = series.to_numpy()
        if values.dtype.kind not in "fiub":
            values = np.where(series.is_null().to_numpy(), np.array(None), values.astype(object))
        columns[str(series.name)] = values
    return columns
