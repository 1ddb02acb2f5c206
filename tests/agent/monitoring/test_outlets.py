"""The report, the terminal view and the metrics, from a real agent whose names are all hostile."""

import asyncio
import io
import json
import re
import socket
from contextlib import closing
from html.parser import HTMLParser
from http.client import HTTPConnection

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console
from support.broker import free_port, wait_until
from typer.testing import CliRunner

from redpso.agent import Agent
from redpso.agent.cli.commands import app
from redpso.agent.errors import UserError
from redpso.agent.monitoring.view import render

SOURCE = "<script>"
FAULT = '<script>"[red]$\\x{$'
FIELD = "<img src=x onerror=alert(1)>[bold]"
CONFIG = """
name = "plant"
state_dir = "state"
timezone = "Europe/Berlin"
[[inputs]]
topic = "pumps/{source}/data"
[labels]
field = "truth"
"""


def write_config(folder, more=""):
    path = folder / "redpso.toml"
    path.write_text(f"{CONFIG}[monitor.alarms]\nclasses = [{json.dumps(FAULT)}]\n{more}")
    return path


def readings():
    values = np.random.default_rng(0).normal(size=2_500)
    values[-100:] += 20
    return [{FIELD: x, "truth": FAULT if x > 1 else "ok"} for x in values.tolist()]


async def fed_status(agent):
    every = readings()
    for start in range(0, len(every), 500):
        await agent.feed(f"pumps/{SOURCE}/data", every[start : start + 500])
    return await agent.status()


def scrape(port):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    samples = (sample for family in families for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def metrics_on(port):
    return f"[monitor.prometheus]\nenabled = true\nport = {port}\n"


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """Return a stopped agent's config, its last status, and its first and last metrics."""
    port = free_port()
    config = write_config(tmp_path_factory.mktemp("agent"), metrics_on(port))

    async def run():
        async with Agent.from_file(config) as agent:
            first = await asyncio.to_thread(scrape, port)
            status = await fed_status(agent)
            return config, status, first, await asyncio.to_thread(scrape, port)

    return asyncio.run(run())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)


def report(config, output):
    arguments = ["report", "--config", str(config), "--output", str(output)]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    return Page(output.read_text())


def test_the_report_keeps_names_as_text_and_loads_nothing(ran, tmp_path):
    config, status, *_ = ran
    page = report(config, tmp_path / "report.html")
    assert {SOURCE, FAULT, FIELD, f"{status['accuracy']:.1%}"} <= set(page.texts)
    assert page.tags.count("svg") == 2
    assert not {"script", "img", "link", "iframe"} & set(page.tags)
    for name, value in page.attributes:
        assert not name.startswith("on")
        assert value.startswith("#") or not re.search("href|src", name)


def test_a_new_agent_has_a_report_too(tmp_path):
    assert "No labels so far." in report(write_config(tmp_path), tmp_path / "report.html").texts


def test_a_report_that_cannot_be_written_says_why(ran, tmp_path):
    with pytest.raises(UserError, match="No such file or directory"):
        report(ran[0], tmp_path / "missing" / "report.html")


def test_the_terminal_view_keeps_names_as_text(ran):
    status = ran[1] | {"warnings": ["from \x1b[2Ja sender"]}
    console = Console(file=io.StringIO(), width=200)
    console.print(render(status))
    shown = console.file.getvalue()
    assert re.search(f"Alarms +{SOURCE} since .*, class: {re.escape(FAULT)}", shown)
    assert f"{FIELD} 100.0%" in shown
    assert "{accuracy:.1%} over the last {labels:,} labels".format(**status["recent"]) in shown
    assert "\x1b" not in shown


def test_metrics_follow_the_status(ran):
    _, status, first, last = ran
    assert first["redpso_readings_total",] == 0
    assert ("redpso_accuracy_ratio",) not in first
    assert last["redpso_readings_total",] == 2_500
    assert last["redpso_accuracy_ratio",] == status["accuracy"]
    assert last["redpso_recall_ratio", FAULT] == status["recall"][FAULT]
    assert last["redpso_alarm", SOURCE] == last["redpso_mode", status["mode"]] == 1


def test_a_port_that_is_taken_is_the_users_to_change(tmp_path):
    async def run(port):
        async with Agent.from_file(write_config(tmp_path, metrics_on(port))):
            pass

    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(UserError, match=r"in use; change monitor\.prometheus"),
    ):
        asyncio.run(run(taken.getsockname()[1]))


def test_the_alarm_and_its_discovery_reach_the_broker(broker, peer, tmp_path):
    more = '[monitor.homeassistant]\nenabled = true\nprefix = "redpso/home"\n'
    config = write_config(tmp_path, f'{more}[mqtt]\nurl = "{broker.url}"\n')

    async def run():
        async with Agent.from_file(config) as agent:
            await fed_status(agent)
            await asyncio.to_thread(wait_until, lambda: len(peer.heard("alarm")) > 1)

    asyncio.run(run())
    assert [alarm["state"] for alarm in peer.heard("alarm")[:2]] == ["off", "on"]
    assert len({entity["unique_id"] for entity in peer.heard("config")}) == 4
