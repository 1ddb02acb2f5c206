"""Reading a wide file in bulk must change nothing but the speed."""

import random

import pytest

from redpso.sensors.files import FileError, assembly, bulk

WIDTH = 24
ODD_CELLS = ["", " ", "NaN", "null", "?", "007", ".5", "+1", "1e999", "1,234", "1.234", "5 V", "x"]
ODD_CELLS += ['"7"', '"a\nb"', "-0", "1],[2", "1" * 25, " 3", "true"]


def wide_file(rng):
    separator, mark = rng.choice([",.", ";,", ";.", "\t.", "\t,", "|."])
    lead, trail = rng.choice([[], ["kind"], ["x", "kind"]]), rng.choice([[], ["place"]])
    header = [*lead, *(f"f{at}" for at in range(WIDTH)), *trail, "label"]
    lines = [separator.join(header)]
    flaws = rng.choice([0.002, 0.02])
    for number in range(900):
        numbers = (f"{rng.gauss(0, 99):.{rng.choice([3, 17])}g}" for _ in range(WIDTH))
        cells = [*rng.choices("abc", k=len(lead)), *(n.replace(".", mark) for n in numbers)]
        cells += [*rng.choices(["north", " south"], k=len(trail)), rng.choice(["1.50", "2.50"])]
        if number > 450 and rng.random() < flaws:
            cells[rng.randrange(len(cells) - 1)] = rng.choice(ODD_CELLS)
        if rng.random() < 0.1:
            at = len(lead) + rng.randrange(1, WIDTH - 2)
            cells[at : at + 3] = rng.choices(["", "1"], k=3)
        lines.append(separator.join(cells))
        if number > 450 and rng.random() < flaws / 3:
            lines.append(rng.choice(["", "# restarted", lines[0], separator.join(cells[2:])]))
    return "\n".join([*lines, *rng.choice([[], [""], [f"Total{separator}7"]])])


def outcome(read, text):
    try:
        table = read(text)
    except FileError as error:
        return str(error)
    return [(each.name, each.values()) for each in (*table.features, table.labels)], table.notes


@pytest.mark.parametrize("seed", range(30))
def test_bulk_reading_gives_the_same_table_or_error(read, monkeypatch, seed):
    text, lines = wide_file(random.Random(seed)), []
    numbers = bulk._numbers
    monkeypatch.setattr(bulk, "BULK_CELLS", 2_000)
    monkeypatch.setattr(bulk, "_numbers", lambda *line: lines.append(line) or numbers(*line))
    quick = outcome(read, text)
    assert len(lines) > 200
    monkeypatch.setattr(assembly, "BULK_COLUMNS_MIN", 999)
    assert outcome(read, text) == quick
