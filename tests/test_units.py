"""The systemd units, as systemd's own tools see them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

UNITS = Path(__file__).parent.parent / "systemd"


@pytest.mark.parametrize("name", ["redpso.service", "redpso@.service"])
def test_a_unit_is_valid_and_hardened(tmp_path, name):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    unit = tmp_path / name.replace("@", "@line2")
    # The program has to exist.
    unit.write_text((UNITS / name).read_text().replace("/opt/redpso/bin/redpso", sys.executable))
    for check in ("verify --recursive-errors=no", "security --offline=true --threshold=20"):
        command = ["systemd-analyze", *check.split(), unit]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


def test_the_template_differs_only_in_its_names():
    template = (UNITS / "redpso@.service").read_text().replace("/%i.toml", "/redpso.toml")
    assert re.sub(r"-%i| agent %i", "", template) == (UNITS / "redpso.service").read_text()
