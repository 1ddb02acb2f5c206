"""Small made-up streams, and ways to play them to a learner."""

import msgpack
import numpy as np

from redpso.model.learner import Learner, Steps


def as_rows(values):
    return [{f"f{at:02}": value for at, value in enumerate(row)} for row in values.tolist()]


def plain_stream(count, seed=0, features=5):
    values = np.random.default_rng(seed).standard_normal((count, features))
    return as_rows(values), ["up" if row[0] + row[1] > 0 else "down" for row in values]


def messy_stream(count, seed=0, features=5):
    """Gaps, categories, a change of concept, and a field and a class that come late."""
    rng = np.random.default_rng(seed)
    rows, labels = plain_stream(count, seed, features)
    for at, row in enumerate(rows):
        row["gear"] = None if at % 17 == 0 else f"g{int(rng.exponential(3))}"
        if at > count // 2:
            labels[at] = "down" if labels[at] == "up" else "up"
        if at > count // 3:
            row["late"] = float(rng.random())
            labels[at] = "odd" if row["late"] > 0.9 else labels[at]
        if rng.random() < 0.05:
            row["f01"] = float("nan")
    return rows, labels


def events(labels, delay):
    """Return (row, None) to predict and (row, label) to learn, with labels `delay` rows late."""
    lag, steps = max(delay, 1), []
    for at in range(len(labels)):
        steps += [(at - lag, labels[at - lag])] * (at >= lag) + [(at, None)]
    return steps


def through_msgpack(learner):
    return Learner.restore(msgpack.unpackb(msgpack.packb(learner.snapshot())))


def play(learner, rows, labels, delay=0, *, cuts=(), between=lambda learner: learner, ranges=()):
    """Return the last learner, and each row's answer and nonzero probabilities."""
    steps, tickets, answers, probabilities = events(labels, delay), [], [], []
    for start, end in zip([0, *cuts], [*cuts, len(steps)], strict=True):
        run = Steps()
        for at, label in steps[start:end]:
            if label is None:
                run.predict(rows[at])
            else:
                ticket = tickets[at] if at < len(tickets) else at - len(tickets)
                run.learn(rows[at], label, ticket=ticket, rehearse=at in ranges)
        made = learner.run(run)
        tickets += made.tickets
        answers += made.labels
        pairs = zip(made.probabilities.tolist(), made.classes_known, strict=True)
        probabilities += [row[:known] for row, known in pairs]
        learner = between(learner)
    return learner, answers, probabilities


def ask(learner, rows, source="default"):
    steps = Steps()
    for row in rows:
        steps.predict(row, source)
    return learner.run(steps).labels


def teach(learner, rows, labels, **options):
    steps = Steps()
    for row, label in zip(rows, labels, strict=True):
        steps.learn(row, label, **options)
    return learner.run(steps)


def accuracy(answers, labels):
    return np.mean([answer == label for answer, label in zip(answers, labels, strict=True)])
