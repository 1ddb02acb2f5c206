import json

import pytest
from support.daemon import redpso
from support.tables import as_json, invoke, pump_file, write_csv

from redpso.agent.errors import UserError


@pytest.fixture
def file(tmp_path):
    return pump_file(tmp_path / "pumps.csv", 1_500)


def test_one_learner_gives_one_flat_object_and_a_line_for_each_row(file, tmp_path):
    out = tmp_path / "out.txt"
    process = redpso("eval", file, "--delay", 100, "--predictions", out, "--json")
    result = json.loads(process.stdout)
    assert (result["rows"], result["scored"]) == (1_500, 1_400)
    assert result["accuracy"] > 0.85
    assert min(result[key] for key in ("kappa", "kappa_m", "kappa_t", "rows_per_s")) > 0.5
    assert "'time' (a time)" in process.stderr
    answers = out.read_text().splitlines()
    truths = [line.rpartition(",")[2] for line in file.read_text().splitlines()[1:]]
    assert answers[:100] == [""] * 100
    right = sum(answer == truth for answer, truth in zip(answers, truths, strict=True))
    assert right / 1_400 == pytest.approx(result["accuracy"])


def test_a_comparison_has_every_learner_and_a_plot(file, tmp_path):
    plot = tmp_path / "plot.svg"
    result = as_json("eval", file, "--variant", "red2", "--compare", "--rows", 300, "--plot", plot)
    accuracy = {each["variant"]: each["accuracy"] for each in result["results"]}
    assert list(accuracy) == ["red2", "arf", "srp", "no-change", "majority"]
    assert accuracy["arf"] > 0.7 > accuracy["no-change"]
    assert all(name in plot.read_text() for name in accuracy)


def test_budget_strategies_are_compared(file):
    results = as_json("eval", file, "--budget", 0.2, "--strategy", "all")["results"]
    assert [each["strategy"] for each in results] == ["agent", "random", "every-nth"]
    assert all(250 < each["labels_used"] < 350 for each in results)


def test_a_generator_is_found_by_name():
    result = as_json("eval", "sea-gradual", "--rows", 2_000, "--mode", "red2")
    assert result["rows"] == 2_000
    assert 0.7 < result["accuracy"] < 0.92


def test_a_class_stays_text_on_the_terminal_and_on_its_line(tmp_path):
    rows = [[n * n % 7, "[red]\x1b[2Ja\nb"] for n in range(30)]
    file, out = write_csv(tmp_path / "odd.csv", ["x", "y"], rows), tmp_path / "out"
    printed = invoke("eval", file, "--variant", "majority", "--predictions", out).stdout
    assert "[red]\\x1b[2Ja\\nb" in printed
    assert len(out.read_text().splitlines()) == 30


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--variant", "red3"], "choose from hybrid"),
        (["--delay", 1_500], "no labelled row to score"),
        (["--label", "rms"], "different values"),
        (["--budget", 10], "such as 0.1"),
        (["--strategy", "random"], "--budget"),
        (["--compare", "--predictions", "out"], "one learner"),
        (["--plot", "plot.txt"], ".png"),
        (["--encoding", "klingon"], "unknown"),
    ],
)
def test_a_mistake_is_named(file, arguments, cause):
    with pytest.raises(UserError, match=cause):
        invoke("eval", file, *arguments)


def test_the_input_is_never_overwritten(file):
    with pytest.raises(UserError, match="being read"):
        invoke("eval", file, "--predictions", file)


def test_a_missing_file_gives_one_line_and_exit_2(tmp_path):
    process = redpso("eval", tmp_path / "none.csv", "--json")
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
