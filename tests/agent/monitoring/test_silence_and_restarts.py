"""A source that has gone silent, while the agent and the broker come and go."""

import json

import pytest
from msgspec.structs import replace
from support import plant
from support.daemon import DATA

from redpso.agent.core.commands import execute
from redpso.agent.core.engine import open_engine
from redpso.agent.errors import UserError
from redpso.agent.inputs import SessionOpened

START = plant.START
READING = {"id": 1, "a": 1}


@pytest.fixture
def settings(tmp_path):
    monitor = {"alarms": {"silent_after_s": 100}, "homeassistant": {"enabled": True}}
    settings = plant.config(tmp_path, monitor=monitor)
    with open_engine(settings, publishes=False) as engine:
        engine.handle([SessionOpened(START, False), plant.message(DATA, READING, START)])
    return settings


def listen(engine, start, seconds, *messages):
    """Connect, and return what is published meanwhile."""
    sent = engine.handle([SessionOpened(START + start, True), *messages]).outgoing
    for second in range(start, start + seconds + 1):
        sent += engine.tick(START + second, flowing=True).outgoing
    return sent


def states(sent):
    return [
        json.loads(m.payload)["state"] for m in sent if m.topic.endswith("p1/alarm") and m.payload
    ]


def test_silence_adds_up_over_restarts_without_their_downtime(settings):
    last = []
    for day in range(1, 4):
        with open_engine(settings, publishes=True) as engine:
            last.append(states(listen(engine, day * 86_400, 40))[-1])
    assert last == ["off", "off", "on"]


@pytest.mark.parametrize("reading", [READING, {"a": 1}])
def test_a_retained_reading_does_not_end_it_and_the_source_is_announced_again(settings, reading):
    with open_engine(settings, publishes=True) as engine:
        listen(engine, 0, 200)
        sent = listen(engine, 300, 5, plant.message(DATA, reading, START + 300, retain=True))
        assert states(sent) == ["on"]
        assert sum(message.topic.endswith("/config") for message in sent) == 4


def test_a_forgotten_source_leaves_nothing_retained(settings):
    with open_engine(settings, publishes=True) as engine:
        sent = (
            listen(engine, 0, 200) + execute(engine, {"command": "forget", "source": "p1"}).outgoing
        )
        retained = {message.topic: message.payload for message in sent if message.retain}
        assert (states(sent)[-2:], list(retained.values())) == (["on", "off"], [b""] * 5)
    with open_engine(settings, publishes=True) as engine:
        assert states(listen(engine, 300, 200)) == []


def test_forgetting_takes_the_exact_name(settings):
    with open_engine(settings, publishes=True) as engine, pytest.raises(UserError, match="'p1'"):
        execute(engine, {"command": "forget", "source": "default"})


def test_sources_that_the_window_refuses_or_sweeps_have_no_alarm(settings):
    settings = replace(settings, limits=replace(settings.limits, sources=2))
    with open_engine(settings, publishes=False) as engine:
        for name, day in [("a", 2), *[("b", 4)] * 10, ("c", 4), ("d", 4)]:
            engine.handle([plant.message(f"pumps/{name}/data", {"a": 1}, START + day * 86_400)])
        assert list(engine.pipeline.monitor.sources) == ["b", "c"]
