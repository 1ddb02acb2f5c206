import subprocess
import sys

import pytest
from support.daemon import REDPSO, Daemon, redpso

from redpso.agent import config as configs
from redpso.agent.config import load_config
from redpso.agent.errors import UserError


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('nmae = "a"', "unknown key 'nmae'; did you mean 'name'?"),
        ('[[inputs]]\ntopic = "a"\nfromat = "csv"', "inputs[0]: unknown key 'fromat'; did you"),
        ("[profiles.mine]\nvalue = []", "did you mean 'values'?"),
        ("[mqtt]\nwindows = 3", "did you mean 'window'?"),
        ('[model]\nmode = "fast"', "model.mode: 'fast' is not one of 'auto', 'red-pso', 'red2'"),
        ('[model]\nvariant = "red9"', "use one of hybrid"),
        ('[window]\ncalendar = ["day"]', "'day' is not one of 'hour', 'weekday'"),
        ('timezone = "Europe/Berln"', "did you mean 'Europe/Berlin'?"),
        ('name = "a/b"', "none of / + #"),
        ('[mqtt]\nurl = "broker:1883"', "mqtt://HOST:1883"),
        ('[mqtt]\nurl = "mqtt://me:hunter2@broker"', "must not hold a login"),
        ('[mqtt]\nca_file = "ca.pem"', "not mqtts"),
        ("name = ", "line 1"),
    ],
)
def test_a_mistake_is_named_with_the_way_out(tmp_path, text, told):
    (tmp_path / "redpso.toml").write_text(text + "\n")
    with pytest.raises(UserError) as raised:
        load_config(tmp_path / "redpso.toml")
    assert told in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_the_state_is_found_beside_the_file_or_where_the_service_keeps_it(tmp_path, monkeypatch):
    for name in ("redpso", "line2"):
        (tmp_path / f"{name}.toml").write_text('state_dir = "state"')
    assert load_config(tmp_path / "redpso.toml").state_dir == str(tmp_path / "state")
    monkeypatch.setattr(configs, "SYSTEM_CONFIGS", tmp_path)
    monkeypatch.chdir(tmp_path.parent)
    assert load_config(None).state_dir == "/var/lib/redpso"
    assert load_config(tmp_path / "line2.toml").state_dir == "/var/lib/redpso-line2"


@pytest.mark.parametrize("arguments", [["bogus"], ["run", "-c", "none.toml"], ["label", "x"]])
def test_a_mistake_on_the_command_line_gives_one_line(arguments):
    result = redpso(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)


@pytest.mark.parametrize("arguments", [["--help"], ["status"], ["checkpoint", "list"]])
def test_admin_commands_load_nothing_heavy(tmp_path, arguments):
    Daemon(tmp_path, "mqtt://127.0.0.1:1")
    command = [sys.executable, "-X", "importtime", *REDPSO[1:], *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert ("typer" in modules) == (arguments != ["status"])
    assert "msgspec" in modules
    assert not modules & {"numba", "numpy", "scipy", "river"}
