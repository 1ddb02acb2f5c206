"""The docs' examples run, their links lead somewhere, and the config reference is current."""

import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.daemon import DATA

from redpso.agent.config import load_config, parse_config

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


@pytest.mark.parametrize("block", blocks("toml"))
def test_a_config_in_the_docs_is_valid(block):
    parse_config(tomllib.loads(block)).decoder()


@pytest.mark.parametrize(
    "example", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.name
)
def test_an_example_config_is_valid(example):
    assert load_config(example).decoder().filters


@pytest.mark.parametrize("block", blocks("python"))
def test_a_program_in_the_docs_runs(block, broker, peer, tmp_path):
    config = (ROOT / "examples/redpso.toml").read_text()
    (tmp_path / "redpso.toml").write_text(config.replace("mqtt://127.0.0.1:1883", broker.url))
    peer.send(DATA, {"id": "r1", "rms": 0.4}, retain=True)
    subprocess.run([sys.executable, "-c", block], cwd=tmp_path, check=True, timeout=300)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_config_reference_matches_the_code():
    reference = runpy.run_path(ROOT / "docs/write_config_reference.py")["reference"]()
    assert (ROOT / "docs/config.md").read_text() == reference


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {
        file.parent.relative_to(ROOT)
        for top in ("agent", "model", "sensors", "state")
        for file in (ROOT / top).rglob("*.py")
    }
    assert sorted(listed) == sorted(".".join(["redpso", *folder.parts]) for folder in folders)
