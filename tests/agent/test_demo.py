import json
import subprocess
import sys

from support.daemon import redpso
from support.tables import pump_file


def test_the_simulated_plant_drifts_and_the_agent_recovers():
    process = redpso("demo", "--seconds", 1, "--json", timeout=600)
    result = json.loads(process.stdout)
    assert result["simulated"]
    assert result["rows"] == result["predictions"] == result["labels_learned"]
    assert result["accuracy_before_drift"] > 0.9 > result["accuracy_after_drift"]
    assert result["accuracy_at_end"] > 0.9


def test_a_file_is_played_to_a_summary(tmp_path):
    process = redpso("demo", pump_file(tmp_path / "f.csv", 400), "--seconds", 1, timeout=600)
    assert process.returncode == 0, process.stderr
    assert "mqtt://127.0.0.1:" in process.stdout
    assert "Summary: 400 predictions, 400 labels learned" in process.stdout
    assert "simulated" not in process.stdout


def test_without_its_extra_one_line_says_what_to_install():
    code = "import sys; sys.modules['amqtt'] = None; from redpso.agent.cli import main; main()"
    process = subprocess.run([sys.executable, "-c", code, "demo"], capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "redpso[demo]" in process.stderr
