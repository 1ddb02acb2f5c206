"""Messages become readings and labels."""

from collections.abc import Callable, Mapping, Sequence
from datetime import tzinfo
from zlib import crc32

import msgspec

from redpso.sensors.formats import profile_for, unpacker_for
from redpso.sensors.formats.sparkplug import Birth, Sparkplug
from redpso.sensors.inputs import Findings, Input
from redpso.sensors.labels import Classes, LabelReader
from redpso.sensors.names import matcher
from redpso.sensors.notes import Notes
from redpso.sensors.records import Decoded
from redpso.sensors.settings import InputSettings, LabelSettings, LimitSettings, Profile
from redpso.sensors.states import Interval, StateReader
from redpso.sensors.topics import DEFAULT_SOURCE, TopicPattern, disjoint

Route = Callable[[bytes, bool, float], Decoded]  # Takes the payload, the retain flag and the time.

is_agent_output = matcher(["redpso/*", "homeassistant/*/config"])
_MOST_TOPICS = 20_000
_LONGEST_TOPIC = 1024


class _Saved(msgspec.Struct):
    births: dict[str, Birth] = {}
    states: dict[str, Interval] = {}
    state_topic: str | None = None
    retained: dict[str, int] = {}
    findings: dict[str, Findings] = {}  # By the filter of their input.


class Decoder:
    """Decodes the messages of one config. It does no I/O and reads no clock."""

    def __init__(
        self,
        inputs: Sequence[InputSettings],
        labels: LabelSettings,
        limits: LimitSettings,
        profiles: Mapping[str, Profile],
        timezone: tzinfo,
    ) -> None:
        self._limits = limits
        self._notes = Notes()
        self._sparkplug = Sparkplug(limits)
        classes = Classes(labels)
        self._inputs = [
            Input(
                settings,
                profile_for(settings.format, profiles),
                unpacker_for(settings, self._sparkplug, limits.items),
                labels,
                classes,
                limits,
                timezone,
                self._notes,
                is_alone=len(inputs) == 1,
            )
            for settings in inputs
        ]
        source = labels.source or _only_source(inputs)
        source_fields = [each.source_field for each in inputs if each.source_field]
        self._labels = LabelReader(labels, classes, source, source_fields, limits, timezone)
        self.states = StateReader(labels, classes, source, limits, timezone)
        self._state_topic = labels.state_topic
        self._label_pattern = TopicPattern(labels.topic) if labels.topic else None
        self._state_pattern = TopicPattern(labels.state_topic) if labels.state_topic else None
        if self._state_pattern and not (source or self._state_pattern.names_source):
            raise ValueError(
                f"labels.state_topic is {labels.state_topic!r}, which names no source. "
                "Put {source} in it, or set labels.source."
            )
        truths = [pattern for pattern in (self._label_pattern, self._state_pattern) if pattern]
        for each, settings in zip(self._inputs, inputs, strict=True):
            if any(truth.filter == each.pattern.filter for truth in truths):
                raise ValueError(
                    f"{settings.topic!r} is both an input and a label topic. "
                    "For readings that carry their label, set labels.field instead."
                )
        self.filters = disjoint(p.filter for p in (*(i.pattern for i in self._inputs), *truths))
        self._routes: dict[str, Route] = {}
        self._retained: dict[str, int] = {}  # The checksum of each topic's last retained message.
        self._changed = False
        self._discoveries = 0

    def decode(
        self, topic: str, payload: bytes, retain: bool, now: float, *, by_column: bool = False
    ) -> Decoded:
        """Return what a message holds; never raise. Only `by_column` allows an `alike`."""
        try:
            if len(payload) > self._limits.payload_bytes:
                limit = self._limits.payload_bytes
                raise ValueError(
                    f"it has {len(payload)} bytes, over {limit} (limits.payload_bytes)"
                )
            decoded = (self._routes.get(topic) or self._route(topic))(payload, retain, now)
            if decoded.alike and (retain or not by_column):
                decoded.readings, decoded.alike = decoded.alike.readings(), None
            return self._once(topic, payload, decoded) if retain else decoded
        except ValueError as error:
            return Decoded(rejected=[str(error)])
        except RecursionError:
            return Decoded(rejected=["it is nested too deeply (limits.nesting)"])
        except Exception as error:  # No message may stop the stream, even through a fault of ours.
            return Decoded(rejected=[f"the decoder failed: {error!r:.200}"])

    def changes(self) -> bytes | None:
        """Return what must survive a restart, if it has changed since the last call."""
        before, self._discoveries = self._discoveries, self._count_discoveries()
        changed = self._changed or self._sparkplug.changed or self.states.changed
        if not changed and before == self._discoveries:
            return None
        self._changed = self._sparkplug.changed = self.states.changed = False
        findings = {each.pattern.filter: each.findings() for each in self._inputs}
        saved = _Saved(
            self._sparkplug.births, self.states.open, self._state_topic, self._retained, findings
        )
        return msgspec.msgpack.encode(saved)

    def restore(self, state: bytes) -> None:
        try:
            saved = msgspec.msgpack.decode(state, type=_Saved)
        except msgspec.DecodeError as error:
            raise ValueError(f"the decoder's saved state is damaged: {error}") from None
        self._sparkplug.births = saved.births
        self._retained = saved.retained
        self.states.open = saved.states if saved.state_topic == self._state_topic else {}
        for each in self._inputs:
            if findings := saved.findings.get(each.pattern.filter):
                each.restore(findings)
        self._discoveries = self._count_discoveries()

    def warnings(self, now: float) -> list[str]:
        unmet = [warning for each in self._inputs for warning in each.warnings()]
        return self.states.warnings(now) + self._notes.recent(now) + unmet

    def _count_discoveries(self) -> int:
        return sum(each.discoveries for each in self._inputs)

    def _route(self, topic: str) -> Route:
        if len(topic) > _LONGEST_TOPIC:
            raise ValueError(f"its topic is over {_LONGEST_TOPIC} characters long")
        if len(self._routes) >= _MOST_TOPICS:  # Only a cache.
            self._routes.clear()
        route = self._routes[topic] = self._find_route(topic)
        return route

    def _find_route(self, topic: str) -> Route:
        def takes(pattern: TopicPattern) -> bool:
            asked_for = pattern.filter.startswith("redpso/")
            return pattern.matches(topic) and (asked_for or not is_agent_output(topic))

        if self._label_pattern and takes(self._label_pattern):
            source = self._label_pattern.split(topic)[0]
            return lambda payload, retain, now: self._labels.read(source, payload, now)
        if self._state_pattern and takes(self._state_pattern):
            source = self._state_pattern.split(topic)[0]
            return lambda payload, retain, now: self.states.read(source, payload, retain, now)
        why = "it is an agent's output" if is_agent_output(topic) else "no input has this topic"
        for each in self._inputs:
            if takes(each.pattern):
                origin = each.origin(topic)
                if isinstance(origin, str):
                    why = origin
                    continue
                return lambda payload, retain, now: each.read(origin, payload, now)
        return lambda payload, retain, now: Decoded(ignored=why)

    def _once(self, topic: str, payload: bytes, decoded: Decoded) -> Decoded:
        """Let a retained message make rows and labels only the first time that it comes."""
        for reading in decoded.readings:
            reading.retained = True
        if not (decoded.labels or any(r.id or r.time for r in decoded.readings)):
            return decoded
        checksum = crc32(payload)
        if self._retained.get(topic) != checksum:
            if len(self._retained) >= _MOST_TOPICS:
                del self._retained[next(iter(self._retained))]
            self._retained[topic] = checksum
            self._changed = True
            return decoded
        for reading in decoded.readings:
            reading.id = reading.time = reading.label = None
        return Decoded(decoded.readings, ignored="it is retained, and has been seen before")


def _only_source(inputs: Sequence[InputSettings]) -> str | None:
    """Return the source of all readings, where the config shows that there is just one."""
    if any(each.source_field or TopicPattern(each.topic).names_source for each in inputs):
        return None
    sources = {each.source or DEFAULT_SOURCE for each in inputs} or {DEFAULT_SOURCE}
    return sources.pop() if len(sources) == 1 else None
