"""Messages become readings and labels."""

from collections.abc import Mapping, Sequence
from datetime import tzinfo

import msgspec

from redpso.sensors.records import Decoded, IdLabel, RangeLabel, Reading
from redpso.sensors.settings import InputSettings, LabelSettings, LimitSettings, Profile
from redpso.sensors.times import is_plausible, parse_time
from redpso.sensors.topics import TopicPattern, disjoint
from redpso.sensors.values import canonical, to_value


class Decoder:
    def __init__(
        self,
        inputs: Sequence[InputSettings],
        labels: LabelSettings,
        limits: LimitSettings,
        profiles: Mapping[str, Profile],
        timezone: tzinfo,
    ) -> None:
        self._zone = timezone
        self._routes: list[tuple[TopicPattern, InputSettings | None]] = [
            (TopicPattern(each.topic), each) for each in inputs
        ]
        if labels.topic:
            self._routes.insert(0, (TopicPattern(labels.topic), None))
        self.filters = disjoint(pattern.filter for pattern, _ in self._routes)

    def decode(self, topic: str, payload: bytes, retain: bool, now: float) -> Decoded:
        for pattern, settings in self._routes:
            if pattern.matches(topic):
                source = pattern.split(topic)[0] or "default"
                try:
                    return self._decode(settings, source, payload, now)
                except (ValueError, KeyError, TypeError, AttributeError) as error:
                    return Decoded(rejected=[repr(error)])
        return Decoded(ignored="no input matches this topic")

    def _decode(
        self, settings: InputSettings | None, source: str, payload: bytes, now: float
    ) -> Decoded:
        packed = settings and settings.format == "msgpack"
        body = msgspec.msgpack.decode(payload) if packed else msgspec.json.decode(payload)
        decoded = Decoded(is_array=isinstance(body, list))
        for item in body if decoded.is_array else [body]:
            if settings is None:
                label = canonical(item["label"])
                if "id" in item:
                    decoded.labels.append(IdLabel(source, canonical(item["id"]), label))
                else:
                    start, end = (parse_time(item[key], self._zone) for key in ("from", "to"))
                    decoded.labels.append(RangeLabel(source, start, end, label))
                continue
            name = canonical(item.pop(settings.id)) if settings.id in item else None
            time = parse_time(item.pop("time"), self._zone, now) if "time" in item else None
            if time is not None and not is_plausible(time, now):
                time = None
                decoded.bad_clocks += 1
            fields = {k: to_value(v) for k, v in item.items() if k not in ("id", "label")}
            decoded.readings.append(Reading(source, name, time, fields))
        return decoded

    def changes(self) -> bytes | None:
        return None

    def restore(self, state: bytes) -> None:
        pass

    def warnings(self, now: float) -> list[str]:
        return []
