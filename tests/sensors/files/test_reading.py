import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redpso.sensors.files import Choices, FileError, read_table
from redpso.sensors.values import parse_value

HEADER = ["speed", "pressure", "kind", "state"]
START = datetime(2026, 3, 14, 23, 50)


def make_rows(count=60):
    rng = random.Random(1)
    return [
        [
            rng.randrange(900, 2000),
            round(rng.uniform(-2, 2), 2),
            rng.choice("LMH"),
            rng.choice("01"),
        ]
        for _ in range(count)
    ]


ROWS = make_rows()
FIELDS = [dict(zip(HEADER[:3], row, strict=False)) for row in ROWS]
LABELS = [row[3] for row in ROWS]


def text_of(rows=ROWS, header=HEADER, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return out.getvalue()


def respelled(at, spell, **dialect):
    return text_of([[*row[:at], spell(row[at]), *row[at + 1 :]] for row in ROWS], **dialect)


def with_column(name, cells):
    return text_of([[cell, *row] for cell, row in zip(cells, ROWS, strict=False)], [name, *HEADER])


CLEAN = text_of()
ARFF_HEAD = (
    "% pumps\n@RELATION p\n@attribute speed numeric\n@attribute 'pressure' real\n"
    "@attribute kind {L,M,H}\n@attribute state {0,1}\n\n@DATA\n"
)
SAME_TABLE = {
    "plain": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": text_of(lineterminator="\r\n"),
    "tabs": text_of(delimiter="\t"),
    "spaces": CLEAN.replace(",", "   "),
    "all quoted": text_of(quoting=csv.QUOTE_ALL),
    "space after commas": CLEAN.replace(",", ", "),
    "decimal commas": text_of(delimiter=";").replace(".", ","),
    "thousands points": respelled(0, lambda n: f"{n:_}", delimiter=";")
    .replace(".", ",")
    .replace("_", "."),
    "thousands commas": respelled(0, "{:,}".format),
    "units in cells": respelled(0, "{} rpm".format),
    "negatives in brackets": respelled(1, lambda n: f"({-n})" if n < 0 else n),
    "labels with a point": respelled(3, float),
    "title": "Pump report\n\n" + CLEAN,
    "padded title": "Pump report,,,\nRows,60,,\n,,,\n" + CLEAN,
    "export line": "Exported:,2026-04-01,by,Jim\n" + CLEAN,
    "export line of words": "Site,North hall,Operator,Jim\n" + CLEAN,
    "export line of numbers": "Limits,80,2.5,\n" + CLEAN,
    "export line and units": "Site,North,By,Jim\n" + CLEAN.replace("\n", "\nrpm,bar,,\n", 1),
    "quotes in the title": '"Pump 2" export\n' + CLEAN,
    "a logger's four headings": "TOA5,a,b,c,d,e,f\n"
    + CLEAN.replace("\n", "\nrpm,bar,,\nAvg,Max,Smp,Smp\n", 1),
    "units joined to numbers": respelled(1, "{}mm/s".format),
    "units joined to whole numbers": respelled(0, "{}V".format),
    "units joined to decimal commas": respelled(1, "{}V".format, delimiter=";").replace(".", ","),
    "footer": CLEAN + "\nExported by Jim\nPage 1 of 1\n",
    "padded footer": CLEAN + "Exported:,2026-04-01,by,Jim\nPage 1 of 1,,,\n",
    "statistics": CLEAN + "Average,0.1,,0.5\nMax,2,,1\nMin,-2,,0\n",
    "joined with a byte-order mark": text_of(ROWS[:30])
    + "\ufeff"
    + text_of(ROWS[30:], quoting=csv.QUOTE_ALL),
    "joined in capitals": text_of(ROWS[:3]) + text_of(ROWS[3:], [*map(str.upper, HEADER)]),
    "joined with titles, units and totals": "".join(
        "Site,North,By,Jim\n" + text_of([["rpm", "bar", "", ""], *rows, ["Total", 3, "", ""]])
        for rows in (ROWS[:20], ROWS[20:])
    ),
    "units row": CLEAN.replace("\n", "\nrpm,bar,,\n", 1),
    "dashes for units": CLEAN.replace("\n", "\n-,-,,-\n", 1),
    "total": CLEAN + "Total,3,,\n",
    "cut off": CLEAN + "1200,0.",
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "joined files": text_of(ROWS[:30]) + text_of(ROWS[30:]),
    "R's row names": text_of([[at, *row] for at, row in enumerate(ROWS, 1)]),
    "R's row names, and a trailing separator": text_of(
        [[at, *row, ""] for at, row in enumerate(ROWS, 1)], [*HEADER, ""]
    ),
    "json lines": "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
    "arff": ARFF_HEAD + respelled(2, "'{}'".format).partition("\n")[2],
    "sparse arff": ARFF_HEAD
    + "".join(f"{{0 {a}, 1 {b}, 2 {c}{', 3 1' * int(d)}}}\n" for a, b, c, d in ROWS),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_however_a_table_is_saved_it_reads_the_same(read, form):
    table = read(SAME_TABLE[form])
    assert table.fields(0, 100) == FIELDS
    assert (table.labels.name, table.labels.values()) == ("state", LABELS)


def test_a_gzipped_file_reads_the_same(read):
    assert read(gzip.compress(CLEAN.encode()), "DATA.CSV.GZ").fields(0, 100) == FIELDS


def test_a_file_without_a_header_loses_no_row(read):
    table = read(CLEAN.partition("\n")[2])
    assert [list(row.values()) for row in table.fields(0, 100)] == [row[:3] for row in ROWS]


@pytest.mark.parametrize("first", ["NA,0.5,L,0", "ERR,FAIL,L,0", "#DIV/0!,#REF!,X,2", ",,X,"])
def test_a_first_or_last_row_without_numbers_is_still_a_row(read, first):
    table = read(CLEAN.replace("\n", f"\n{first}\n", 1) + first)
    assert (len(table), table.fields(1, 61)) == (62, FIELDS)


@pytest.mark.parametrize("title", ["", "Site,North,Jim\n"])
def test_a_table_of_words_has_its_header_found(read, title):
    rows = [[row[2], "xy"[row[0] % 2], "ab"[int(row[3])]] for row in ROWS]
    table = read(title + text_of(rows, ["kind", "side", "state"]))
    assert (len(table), table.labels.name) == (60, "state")


TITLE = "Pump,test,north,hall\n"
FAULTS = [[*row[:3], ["ok", "fault"][int(row[3])]] for row in ROWS]


@pytest.mark.parametrize(
    ("title", "header"),
    [
        (TITLE, HEADER),
        (TITLE, ["400", "410", "kind", "class"]),
        (TITLE + "\n", ["V", "A", "C", "state"]),
        (TITLE + "\n", ["speed", "pressure", "kind", "fault"]),
    ],
)
def test_a_title_as_wide_as_the_table_is_no_header(read, title, header):
    table = read(title + text_of(FAULTS, header))
    assert (len(table), table.labels.name) == (60, header[-1])


def test_a_header_that_may_be_a_record_under_a_header_is_refused(read):
    with pytest.raises(FileError, match="may be the header under a title"):
        read(TITLE + text_of(FAULTS, ["speed", "pressure", "kind", "fault"]))


def test_a_header_that_may_be_units_under_a_header_is_pointed_out(read):
    table = read(TITLE + text_of(FAULTS, ["V", "A", "C", "state"]))
    assert (len(table), "may also be the header" in table.notes[1]) == (60, True)


def test_a_category_that_sounds_like_a_total_ends_no_table(read):
    assert len(read(with_column("fan", ["min", "max"] * 30))) == 60


@pytest.mark.parametrize(
    "codes", [["12A", "7B", "3C"], ["1st", "2nd", "3rd"], ["12A", "7A", "off2"]]
)
def test_codes_that_start_with_a_number_stay_categories(read, codes):
    assert read(with_column("bay", codes * 20)).features[0].values() == codes * 20


def test_a_joined_unit_may_show_late_and_have_any_number_of_values(read):
    volts = [0] * 300 + [n * 7919 % 12_007 / 10 for n in range(12_000)]
    text = text_of([[f"{volt}V", "x"] for volt in volts] + [["ERR", "x"]], ["u", "state"])
    assert read(text).features[0].values() == [*volts, None]


def test_a_header_of_numbers_is_no_row(read):
    table = read(text_of([[*row[:2], row[3]] for row in ROWS], [400, 410, "class"]))
    assert (len(table), [column.name for column in table.features]) == (60, ["400", "410"])


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("when", [START + timedelta(minutes=n) for n in range(60)], "a time"),
        ("when", [f"{START + timedelta(minutes=n):%Y%m%d%H%M%S}" for n in range(60)], "a time"),
        ("when", [f"{1 + n // 20}/3/2026" for n in range(60)], "a time"),
        ("received", [1_770_000_000_000 + n * n for n in range(60)], "a time"),
        ("Time (s)", [n % 7 * 1.5 for n in range(60)], "a time"),
        ("elapsed_time", [n * n / 10 for n in range(60)], "a time"),
        ("", range(60), "a row number"),
        ("sample", range(500, 560), "a row number"),
        ("Product ID", [n * 37 % 11 for n in range(60)], "an identifier"),
        ("part", [f"L{n * 37}" for n in range(60)], "an identifier"),
    ],
)
def test_what_is_no_measurement_is_set_aside_and_named(read, name, cells, role):
    table = read(with_column(name, cells))
    assert table.fields(0, 100) == FIELDS
    assert any(role in note for note in table.notes)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("date", [n // 6 / 10 for n in range(60)]),
        ("cycle_time", [n * 37 % 11 for n in range(60)]),
        ("hour", [n % 24 for n in range(60)]),
        ("Id", [n * 37 % 11 / 3 for n in range(60)]),
    ],
)
def test_a_measurement_with_a_suspect_name_stays(read, name, cells):
    assert read(with_column(name, cells)).features[0].values() == cells


def test_columns_are_chosen_in_any_letter_case(read):
    text = with_column("id", range(60))
    table = read(text, label="KIND", source="State", ignore=["pres*"], keep=["ID"])
    assert [column.name for column in table.features] == ["id", "speed"]
    assert table.labels.values() == [row[2] for row in ROWS]
    assert table.sources.values() == LABELS


def test_cells_mean_what_they_would_over_mqtt(read):
    cells = ["on", "OFF", "auto", "unavailable", "", "1e300", "NaN", "0.5"] * 8
    assert read(with_column("mode", cells)).features[0].values() == [*map(parse_value, cells[:60])]


def test_a_stray_text_among_numbers_is_missing_and_reported(read):
    rows = make_rows(9_000)
    rows[8_500][1] = "#DIV/0!"
    table = read(text_of(rows))
    assert table.features[1].values(8_499, 8_501) == [rows[8_499][1], None]
    assert any("'#DIV/0!' in row 8,501" in note for note in table.notes)


def test_json_fields_may_be_nested_and_may_appear_late(read):
    records = [{"label": n % 2, "a": n * n % 7} for n in range(300)]
    records.append({"a": 1, "b": {"c": True}})
    table = read("\n".join(map(json.dumps, records)))
    assert table.fields(299, 301) == [{"a": 4, "b.c": None}, {"a": 1, "b.c": 1}]
    assert table.labels.values(299) == ["1", None]


@pytest.mark.parametrize("depth", [20, 20_000, 400_000])
def test_json_that_is_nested_too_deeply_is_refused(read, depth):
    nested = "[" * depth + "]" * depth
    with pytest.raises(FileError, match=r"line 2 .* nested more than 16 deep"):
        read(f'{{"a": 1, "label": "x"}}\n{{"a": {nested}, "label": "y"}}\n')


def test_a_json_label_that_appears_late_never_becomes_a_feature(read):
    records = [{"a": n * n % 7, "b": n % 2} for n in range(300)] + [{"a": 1, "label": "x"}]
    text = "\n".join(map(json.dumps, records))
    with pytest.raises(FileError, match="--label"):
        read(text)
    table = read(text, label="label")
    assert (table.fields(300, 301), table.labels.values(299)) == (
        [{"a": 1, "b": None}],
        [None, "x"],
    )


@pytest.mark.parametrize(
    "spell",
    [
        "{:%Y-%m-%dT%H:%M:%SZ}".format,
        "{:%d.%m.%Y %H:%M}".format,
        "{:%d/%m/%y %H:%M:%S}".format,
        "{:%m/%d/%Y %I:%M %p}".format,
        "{:%Y/%m/%d %H:%M}".format,
        "{:%y-%m-%d %H:%M:%S}".format,
        "{:%Y%m%d%H%M%S}".format,
        "{:%Y%m%d%H%M}".format,
        "{:%d %b %Y %H:%M}".format,
        "{:%B %d, %Y %H:%M}".format,
        lambda moment: int(moment.timestamp() * 1000),
        lambda moment: moment.timestamp() / 86_400 + 25_569,
    ],
)
def test_times_are_read_in_any_spelling(read, spell):
    moments = [START.replace(tzinfo=UTC) + timedelta(minutes=n) for n in range(60)]
    table = read(with_column("time", map(spell, moments)), zone=UTC)
    assert table.times.tolist() == [moment.timestamp() for moment in moments]


@pytest.mark.parametrize(
    "choices", [{}, {"time": "Time"}, {"time": "Date"}, {"usual_time": "time"}]
)
@pytest.mark.parametrize(
    "cells",
    [
        "16/12/2006;17:25:00",
        "2006-12-16 00:00:00;17:25:00",
        "12/16/2006 12:00:00 AM;5:25 PM",
        "2006-12-16;1899-12-30 17:25:00",
    ],
)
def test_a_date_column_and_a_time_column_are_joined(read, cells, choices):
    table = read(f"Date;Time;a;label\n{cells};1;x\n{cells};5;y\n", zone=UTC, **choices)
    assert table.times[1] == datetime(2006, 12, 16, 17, 25, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("name", "first", "pattern", "step"),
    [
        ("time", 30_000, None, 1),
        ("Time (s)", 46_000, None, 1),
        ("time_ms", 0, None, 0.001),
        ("Date", 46_000, None, 86_400),
        ("time", 46_000, "days", 86_400),
        ("time", 46_000, "seconds", 1),
    ],
)
def test_small_numbers_are_elapsed_time_or_a_spreadsheets_days(read, name, first, pattern, step):
    times = read(with_column(name, range(first, first + 60)), zone=UTC, time_format=pattern).times
    assert times[1] - times[0] == pytest.approx(step)


def test_a_year_that_is_spelled_out_may_be_long_ago(read):
    assert read(with_column("time", ["1970-01-02"] * 60), zone=UTC).times[0] == 86_400


@pytest.mark.parametrize(
    ("cell", "pattern", "cause"),
    [
        ("26-03-14 08:00:00", None, "its day or its year first"),
        ("46000", None, "a date or a duration"),
        ("260314080000", None, "the year 1978"),
        ("9603140800", None, "the year 2274"),
        ("2026 2026", "%Y %Y", "a directive twice"),
        ("2026-03-14", "%d.%m.%Y", "does not fit"),
    ],
)
def test_a_doubtful_time_is_refused(read, cell, pattern, cause):
    with pytest.raises(FileError, match=cause) as refusal:
        read(with_column("time", [cell] * 60), zone=UTC, time_format=pattern)
    assert "--time-format" in str(refusal.value)


def test_the_hour_that_happens_twice_is_told_apart_by_order(read):
    zone, start = ZoneInfo("Europe/Berlin"), datetime(2026, 10, 24, 23, tzinfo=UTC).timestamp()
    seconds = [start + 600 * n for n in range(60)]
    cells = [f"{datetime.fromtimestamp(second, zone):%F %T}" for second in seconds]
    assert read(with_column("time", cells), zone=zone).times.tolist() == seconds


def test_an_ambiguous_date_needs_a_pattern(read):
    text = with_column("time", ["03/04/2026"] * 60)
    with pytest.raises(FileError, match=r"'03/04/2026' may have .* --time-format"):
        read(text, zone=UTC)
    table = read(text, zone=UTC, time_format="%m/%d/%Y")
    assert table.times[0] == datetime(2026, 3, 4, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("content", "choices", "cause"),
    [
        ("", {}, "is empty"),
        ("a,b\n", {}, "no rows"),
        ("just some words", {}, "no rows"),
        (CLEAN.replace("\n", "\n5,5\n", 1), {}, "line 2 has 2 cells"),
        (CLEAN + '5,5,"L,0\n' + CLEAN * 3, {}, "quote"),
        (CLEAN + "5,5\n6,6\n", {}, "line 62 has 2 cells"),
        ("Title\n" + CLEAN + "pressure,speed,kind,state\n", {}, "line 63 .* another order"),
        (CLEAN + text_of(header=["rpm", "bar", "type", "class"]), {}, "line 62 .* other names"),
        (respelled(1, lambda n: f"{n}{'mV' if n < 0 else 'V'}"), {}, "'pressure' mixes units"),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        ('a,b\n"1,200",x\n950,y\n', {}, "'1,200' may have .* --decimal"),
        (CLEAN, {"label": "sate"}, "no column 'sate'; it has 'state'"),
        (CLEAN, {"ignore": ["speed,kin"]}, "no column 'kin'"),
        (CLEAN, {"ignore": ["speed,kind,pressure"]}, "no column of measurements"),
        ("a,time\n1,2026-01-01\n2,2026-01-02\n", {}, "--label"),
        ('{"a": 1, "label": 2}\n[1]\n', {}, "line 2"),
        ('{"a":' * 5_000, {}, "line 1"),
        (ARFF_HEAD + "1,2\n", {}, "line 9 has 2 values"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_names_its_cause(read, content, choices, cause):
    with pytest.raises(FileError, match=cause):
        read(content, **choices)


def test_a_gzipped_file_that_was_cut_short_is_refused(read):
    with pytest.raises(FileError, match="ended"):
        read(gzip.compress(CLEAN.encode())[:-20], "data.csv.gz")


PIECES = [*',,,;\t\n\n\n "{}[]:#%\0-.', "1", "2.5", "1,000", "a", "on", "2026-01-01", "time"]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["", "time,b,c\n", ARFF_HEAD, '{"a":1,"label":2}\n']),
    st.lists(st.sampled_from(PIECES), max_size=40),
)
def test_any_text_gives_a_table_or_a_refusal(tmp_path_factory, head, pieces):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text(head + "".join(pieces))
    try:
        table = read_table(path, Choices(zone=UTC))
    except FileError as error:
        assert "\n" not in str(error)
    else:
        assert len(table.fields(0, 1_000)) == len(table) > 0


def test_a_decimal_comma_is_for_the_texts_in_json_lines(read):
    text = '{"a": 1.5, "label": "x"}\n{"a": "2,5", "label": "y"}\n'
    assert read(text, decimal_mark=",").features[0].values() == [1.5, 2.5]


def test_true_and_one_are_two_classes_in_json_lines(read):
    text = '{"a": 1.5, "label": 1}\n{"a": 2.5, "label": true}\n'
    assert read(text).labels.values() == ["1", "true"]


def test_a_point_before_an_exponent_groups_no_thousands(read):
    table = read("a;label\n1,5;x\n2,25;y\n-5.511e-05;x\n")
    assert table.features[0].values() == [1.5, 2.25, -5.511e-05]
