import random

import pytest
from support.broker import wait_until
from support.daemon import DATA
from support.tables import as_json, invoke, pump_file, write_csv

from redpso.agent.config import load_config
from redpso.agent.errors import UserError
from redpso.agent.replay.history import History, usual_choices
from redpso.sensors.files import Choices, read_table

PRICES = """
timezone = "UTC"

[[inputs]]
topic = "grid/{source}/data"
id = "slot"
ignore = ["leak"]
rename = { Load = "load" }
valid = { load = [0, 1] }

[labels]
topic = "grid/{source}/price"
value = "price"
thresholds = [50]

[window]
gate = "load > 0.1"
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "redpso.toml").write_text(PRICES)
    return tmp_path / "redpso.toml"


@pytest.mark.parametrize("running", [False, True])
def test_the_agent_answers_from_what_it_was_taught(daemon, peer, tmp_path, running):
    if running:
        daemon.start()
    result = as_json("train", pump_file(tmp_path / "f.csv", 2_500), "--config", daemon.config)
    assert (result["readings"], result["learned"], result["blocks"]) == (2_500, 2_500, 2)
    if not running:
        daemon.start()
    peer.send(DATA, [{"rms": rms, "noise": 0.5, "pump": "p1"} for rms in (0.1, 0.9)])
    answers = wait_until(lambda: peer.heard("prediction"))
    assert [answer["label"] for answer in answers] == ["ok", "worn"]


def test_history_is_read_as_the_config_reads_messages(config, tmp_path):
    header = ["time", "source", "slot", "price", "Load", "leak"]
    rows = [["2026-01-01 00:15", "b", 2, 49.9, 7, 1], ["2026-01-01 00:00", "a", 1, 50, 0.5, 1]]
    settings = load_config(config)
    table = read_table(
        write_csv(tmp_path / "f.csv", header, rows), Choices(**usual_choices(settings))
    )
    (readings,) = History(table.oldest_first(), settings, None).slices()
    assert [(each.source, each.time, each.fields, each.label) for each in readings] == [
        ("a", 1_767_225_600, {"load": 0.5}, "high"),
        ("b", 1_767_226_500, {"load": None}, "low"),
    ]


def test_gated_and_unlabelled_rows_are_not_learned(config, tmp_path):
    loads = [random.Random(n).random() for n in range(500)]
    rows = [[load, "" if n < 50 else 100 * load] for n, load in enumerate(loads)]
    result = as_json("train", write_csv(tmp_path / "f.csv", ["Load", "price"], rows), "-c", config)
    assert result["learned"] == sum(load > 0.1 for load in loads[50:])


def test_renaming_makes_a_class_of_no_answer(tmp_path):
    config = tmp_path / "redpso.toml"
    config.write_text(PRICES.replace("thresholds = [50]", 'rename = { "N/A" = "idle" }'))
    file = write_csv(tmp_path / "f.csv", ["Load", "price"], [[0.5, "n/a"], [0.7, "?"], [0.2, "up"]])
    assert as_json("train", file, "-c", config)["classes"] == {"idle": 1, "up": 1}


def test_a_file_that_teaches_nothing_is_a_mistake(config, tmp_path):
    with pytest.raises(UserError, match=r"window\.gate"):
        invoke("train", write_csv(tmp_path / "f.csv", ["x", "price"], [[1, 2]]), "-c", config)


def test_a_column_may_have_the_name_that_an_input_gives_it(tmp_path):
    toml = '[[inputs]]\ntopic = "t"\nfields = ["apower"]\nrename = { apower = "power" }'
    (tmp_path / "redpso.toml").write_text(toml)
    (tmp_path / "f.csv").write_text("power,label\n" + "1.5,on\n0.5,off\n" * 20)
    result = as_json("train", tmp_path / "f.csv", "--config", tmp_path / "redpso.toml")
    assert result["fields"] == ["power"]
