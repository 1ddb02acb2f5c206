"""Reading a file in bulk must change nothing but the speed."""

import random

import pytest

from redpso.sensors.files import FileError, assembly, bulk

WIDTH = 24
ROWS = 700
FIRST_ODD_ROW = 450  # Below the rows that show the layout.
GAPS = ["", "?", "NaN", "null", "NA", "-", "-inf"]
JSON_CELLS = ["-0", "-0.0", "1e999", "1e-999", "1e300", "1E5", "true", "null", "NaN", "[1]", "{}"]
JSON_CELLS += [str(2**53 + 1), str(2**63 + 1025), str(-(2**63) - 1), "1" * 25, "9" * 400, " 3 "]
JSON_CELLS += ['"7"', '"a,b"', '""', '"\\ud800"', '"é"', "0." + "123456789" * 5]
ODD_CELLS = [*JSON_CELLS, *GAPS, " ", "007", ".5", "5.", "+1", "1,234", "1.234", "1 2", "5 V", "x"]
ODD_CELLS += ['"a\nb"', '"', 'a"b', '"a""b"', '"a" ', "'a'", "'a,b'", "1],[2", "[1", "2] ", "true "]
ODD_CELLS += ["1\t", "1\0", "\u0663", "1_0", "%", "# 1", "{1 2}", "Total", "0." + "1" * 140_000]


def records(rng, mark=".", gaps=GAPS, quote=None):
    """Return names, and rows of cells with numbers, gaps, categories and a label."""
    lead, trail = rng.choice([[], ["kind"], ["x", "kind"]]), rng.choice([[], ["place"]])
    quote = quote or rng.choice(["", '"'])
    gap, rows = rng.choice(gaps), []
    for _ in range(ROWS):
        numbers = [f"{rng.gauss(0, 99):.{rng.choice([3, 17])}g}" for _ in range(WIDTH)]
        if rng.random() < 0.1:
            at = rng.randrange(0 if lead else 1, WIDTH - 2)
            numbers[at : at + 3] = rng.choices([gap, "1"], k=3)
        before = [quote + word + quote for word in rng.choices("abc", k=len(lead))]
        if lead[:1] == ["x"]:
            before[0] = f"{quote}part {len(rows)}{quote}"
        after = [quote + word + quote for word in rng.choices(["north", " south"], k=len(trail))]
        spelled = (number.replace(".", mark) for number in numbers)
        rows.append([*before, *spelled, *after, rng.choice(["1.50", "2.50"])])
    return [*lead, *(f"f{at}" for at in range(WIDTH)), *trail, "label"], rows


def spoiled(rng, rows, odd_cells, odd_lines, join):
    """Return `rows` as lines, with a few odd cells, odd lines and lines of other lengths."""
    for _ in range(rng.choice([1, 1, 5])):
        row = rng.choice(rows[FIRST_ODD_ROW:])
        row[rng.choice([0, -2, rng.randrange(len(row))])] = rng.choice(odd_cells)
    if rng.random() < 0.1:  # Together they have the right number of cells.
        at = rng.randrange(FIRST_ODD_ROW, ROWS - 1)
        rows[at].insert(5, rows[at + 1].pop(5))
    lines = list(map(join, rows))
    for _ in range(rng.choice([0, 0, 2])):
        lines.insert(rng.randrange(FIRST_ODD_ROW, ROWS), rng.choice(odd_lines))
    return lines


def delimited_file(rng):
    separator, mark = rng.choice([",.", ";,", ";.", "\t.", "\t,", "|."])
    names, rows = records(rng, mark)
    header, record = separator.join(names), separator.join(rows[0])
    odd_lines = ["", header, f"# {record}", record + separator, separator.join(rows[0][2:])]
    lines = spoiled(rng, rows, ODD_CELLS, odd_lines, separator.join)
    full_total = separator.join(["Total", *rows[0][1:]])
    return [header, *lines, *rng.choice([[], [""], [f"Total{separator}7"], [full_total]])]


def arff_file(rng):
    names, rows = records(rng, gaps=["?"], quote=rng.choice("'\" "))
    record = ",".join(rows[0])
    odd_lines = ["", f"%{record}", f"{record},", f"{record},,", "{3 1.5, 7 2}", "1,2"]
    header = ["@relation r", *(f"@attribute {name} numeric" for name in names), "@data"]
    return header + spoiled(rng, rows, ODD_CELLS, odd_lines, rng.choice([",", ", "]).join)


def json_lines_file(rng):
    names, rows = records(rng, gaps=["null"], quote='"')

    def join(row):
        pairs = [f'"{name}": {cell}' for name, cell in zip(names, row, strict=False)]
        if rng.random() < 0.05:
            pairs = rng.sample(pairs, len(pairs) - 1)
        return "{" + ", ".join(pairs) + "}"

    odd_lines = ["", "// note", "{}", "[]", '{"new": 1}', '{"f3": 1, "f3": 2}', '{"f3": 007}']
    odd_lines += ['{"a\\"b": 1}', '{"f3": {"x": 1}}', '{"f3": 1} {"f3": 2}']
    return spoiled(rng, rows, JSON_CELLS, odd_lines, join)


def outcome(read, text):
    try:
        table = read(text)
    except FileError as error:
        return str(error)
    columns = (*table.features, table.labels)
    return [(each.name, repr(each.values())) for each in columns], table.notes  # Tells 0 from -0.


@pytest.fixture
def check(read, monkeypatch):
    def check(lines):
        text, made = "\n".join(lines), []
        iterate = bulk.Bulk.__iter__
        with monkeypatch.context() as patch:
            patch.setattr(bulk, "CHUNK_BLOCKS", 3)
            patch.setattr(bulk.Bulk, "__iter__", lambda self: made.append(self) or iterate(self))
            quick = outcome(read, text)
            assert made[0].lines_taken > 200
            patch.setattr(assembly, "_plain_span", lambda builders: range(0))
            assert outcome(read, text) == quick

    return check


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("write", [delimited_file, arff_file, json_lines_file])
def test_bulk_reading_gives_the_same_table_or_error(check, write, seed):
    check(write(random.Random(seed)))


@pytest.mark.parametrize("cell", ODD_CELLS, ids=lambda cell: repr(cell[:20]))
def test_an_odd_cell_among_plain_numbers_is_read_as_it_is_alone(check, cell):
    names, rows = records(random.Random(0))
    rows[FIRST_ODD_ROW][7] = cell
    check(map(",".join, [names, *rows]))


@pytest.mark.parametrize("cell", ["1", "1e300"])
def test_a_long_line_does_not_make_up_for_a_short_one(check, cell):
    names, rows = records(random.Random(0), gaps=["0"])
    rows[FIRST_ODD_ROW].insert(names.index(f"f{WIDTH - 1}") + 1, cell)
    del rows[FIRST_ODD_ROW + 1][7]
    check(map(",".join, [names, *rows]))
