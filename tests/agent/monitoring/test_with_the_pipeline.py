"""What the pipeline shows the monitor, and what it keeps from it."""

import json

from support import plant
from support.daemon import DATA

from redpso.agent.core.commands import execute
from redpso.agent.core.engine import open_engine

FAULTS = {"alarms": {"classes": ["fault"]}}


def alarms(outgoing):
    bodies = [json.loads(each.payload) for each in outgoing if each.topic.endswith("/alarm")]
    return [(body["state"], body["cause"]) for body in bodies]


def test_rows_that_a_timer_makes_hide_no_silence(tmp_path):
    monitor = {"alarms": {"silent_after_s": 300}}
    settings = plant.config(tmp_path, window={"every_s": 60}, monitor=monitor)
    said = {}
    with open_engine(settings, publishes=True) as engine:
        for second in range(0, 2_000, 10):
            now = plant.START + second
            is_heard = not 600 < second < 1_500
            heard = engine.handle([plant.message(DATA, {"a": 1}, now)] if is_heard else [])
            for change in alarms(heard.outgoing + engine.tick(now, flowing=True).outgoing):
                said[second] = change
    assert said == {900: ("on", "silence"), 1_500: ("off", "silence")}


def test_history_raises_no_alarm_but_teaches_one_in_any_case(tmp_path):
    history = [["p1", None, None, {"a": at % 2}, ("ok", "Fault")[at % 2]] for at in range(400)]
    history += [history[-1]] * 20
    with open_engine(plant.config(tmp_path, monitor=FAULTS), publishes=True) as engine:
        assert alarms(execute(engine, {"command": "train", "readings": history}).outgoing) == []
        live = engine.handle([plant.message(DATA, [{"a": 1}] * 5)])
    assert alarms(live.outgoing) == [("on", "class")] and live.alarmed
