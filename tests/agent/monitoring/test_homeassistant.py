import json
import re

import msgspec
from jinja2.sandbox import ImmutableSandboxedEnvironment
from support.monitoring import monitor_with, observe, predictions_of, rows_of

from redpso.agent.monitoring.homeassistant import discovery
from redpso.agent.monitoring.settings import HomeAssistantSettings, MonitorSettings

ENABLED = MonitorSettings(homeassistant=HomeAssistantSettings(enabled=True))
TOPIC = re.compile(r"homeassistant/(sensor|binary_sensor)/[a-zA-Z0-9_-]+/[a-z]+/config")


def entities(source="pump"):
    return {t.split("/")[-2]: json.loads(p) for t, p in discovery(ENABLED, "plant", source)}


def shown(entity, message):
    template = ImmutableSandboxedEnvironment().from_string(entity["value_template"])
    return template.render(value_json=json.loads(msgspec.json.encode(message)))


def test_nothing_is_announced_by_default():
    assert discovery(MonitorSettings(), "plant", "pump") == []


def test_any_source_gets_valid_topics_and_ids_of_its_own():
    sources = ["a b", "a_b", "a/b", "ä#b", "{{ 1 }}", "x" * 200, "x" * 201]
    topics = [topic for source in sources for topic, _ in discovery(ENABLED, "plant", source)]
    assert all(TOPIC.fullmatch(topic) for topic in topics)
    ids = {entity["unique_id"] for source in sources for entity in entities(source).values()}
    assert len(set(topics)) == len(ids) == 4 * len(sources)


def test_sensors_show_a_prediction_the_newest_of_an_array_or_unknown():
    first, second = predictions_of(rows_of([{}, {}]), [0.1, 0.875])
    second.novelty = 0.25
    unready = msgspec.structs.replace(first, label=None, confidence=None)
    sensors = [entities()[key] for key in ("class", "confidence", "novelty")]
    for message in (second, [first, second]):
        assert [shown(sensor, message) for sensor in sensors] == ["fault", "87.5", "25.0"]
    assert [shown(sensor, unready) for sensor in sensors] == ["None", "None", "0.0"]
    assert {sensor["state_topic"] for sensor in sensors} == {"redpso/plant/pump/prediction"}
    assert {sensor["availability_topic"] for sensor in sensors} == {"redpso/plant/availability"}


def test_the_binary_sensor_follows_the_alarm():
    monitor = monitor_with(alarms={"classes": ["fault"]})
    on, off = observe(monitor, rows_of([{}] * 20), [0.9] * 5 + [0.1] * 15)
    alarm = entities()["alarm"]
    assert alarm["state_topic"] == "redpso/plant/pump/alarm"
    assert shown(alarm, on.body) == alarm["payload_on"]
    assert shown(alarm, off.body) == alarm["payload_off"]
