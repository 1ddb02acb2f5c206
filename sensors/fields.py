"""The values of a message become a reading's fields: flat, chosen, renamed and checked."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from redpso.sensors.names import (
    has_lookalike,
    is_bookkeeping,
    is_lookalike_value,
    is_own_time,
    matcher,
    suggests_time,
)
from redpso.sensors.notes import Notes
from redpso.sensors.paths import Item, find
from redpso.sensors.records import Burst, Decoded, Fields
from redpso.sensors.settings import InputSettings, LimitSettings, Profile
from redpso.sensors.times import AHEAD_S, EARLIEST, is_epoch
from redpso.sensors.values import LARGEST, LONGEST_TEXT, parse_value, split_unit, to_value
lazy from redpso.sensors.spectrum import octaves, summarise  # Commands do without numpy.

Pairs = Iterable[tuple[object, Any]]

SHORTEST_BURST = 64
_LOWEST = -LARGEST
_NAMES_PER_FIELD = 4  # Containers and ignored values have names too.
_LIVE_S = 3600.0  # A number this near to the present is an epoch, whatever its name.
_FAST_CLOCK_S = 366 * AHEAD_S
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d)")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")


class _Rule(Struct, gc=False):
    """What the settings say about one name."""

    name: str | None  # After renaming. None: it is no field.
    may_nest: bool  # Fields inside it may be wanted.
    valid: tuple[float, float] | None
    is_burst: bool | None  # None: its length decides.
    may_be_time: bool
    is_own_time: bool
    is_left_out: bool  # For its name alone, and not by the input's settings.
    lookalike: str | None  # Its name, if a fraction would show it to be a measurement after all.
    unit: str | None = None  # The first that came with its numbers.


class FieldPicker:
    def __init__(
        self,
        settings: InputSettings,
        profile: Profile,
        label_field: str | None,
        limits: LimitSettings,
        notes: Notes,
    ) -> None:
        self.own_time: object = None  # Of the last values picked, if one had a usual name.
        self.other_time: str | None = None  # The name of any other time among them.
        self.had_word = False  # Whether one of them was a word, if they needed no copy.
        self.left_out: list[str] = []  # What their names kept out, if they needed a copy.
        self.measured: set[str] = set()  # Named like bookkeeping, but shown to be measurements.
        self.timelike: set[str] = set()  # Fields as they are, but only if too small for an epoch.
        self._settings = settings
        self._label_field = label_field
        self._limits = limits
        self._notes = notes
        self._chosen = matcher(settings.fields or ("*",))
        self._refused = matcher(settings.ignore)
        self._housekeeping = matcher(profile.ignore)
        self._beside = profile.ignore_beside
        self._burst = None if settings.samples is None else matcher(settings.samples)
        taken_first = settings.id, settings.time, settings.source_field, label_field
        named = (*settings.fields, *settings.valid)
        self._unmet = {name: None for name in named if "*" not in name and name not in taken_first}
        self._rules: dict[str, _Rule] = {}
        self._unchanged: set[str] = set()
        self._rate_hz = settings.rate_hz
        self._message: Decoded | None = None
        self._new_names = 0  # In that message.

    def unmet(self) -> list[str]:
        """Return the names in the settings that no value has had, which are often misspelt."""
        return list(self._unmet)[:3] if self._rules else []

    def pick(self, values: Item, prefix: str, decoded: Decoded, now: float) -> Fields:
        """Return the fields in `values`, which is used up."""
        self.own_time = self.other_time = None
        self.had_word = False
        if not prefix and self._unchanged.issuperset(values) and self._has_no_time(values):
            for name, value in values.items():  # Most readings are plain, and need no copy.
                if not (type(value) is float and value < LARGEST and value > _LOWEST):
                    if isinstance(value, int) and abs(value) < LARGEST:
                        values[name] = float(value)
                    elif type(value) is str and value[:1].isalpha():  # So no date or quantity.
                        values[name], self.had_word = parse_value(value), True
                    elif value is not None:
                        break
            else:
                return values
        self.left_out = []
        for name, others in self._beside.items():
            is_beside = name in values and not values.keys().isdisjoint(others)
            if is_beside and name not in self._settings.fields:
                del values[name]
                self.left_out.append(name)
        if self._settings.rate_field:
            rate = to_value(find(values, self._settings.rate_field, remove=True))
            self._rate_hz = rate if isinstance(rate, float) and rate > 0 else self._settings.rate_hz
        fields: Fields = {}
        self._flatten(values.items(), prefix, 1, fields, decoded, now)
        return fields

    def _has_no_time(self, values: Item) -> bool:
        if not self.timelike:
            return True
        doubtful = map(values.__getitem__, values.keys() & self.timelike)
        return all(isinstance(raw, int | float) and raw < EARLIEST for raw in doubtful)

    def _flatten(
        self, pairs: Pairs, prefix: str, depth: int, fields: Fields, decoded: Decoded, now: float
    ) -> None:
        if depth > self._limits.nesting:
            raise ValueError(f"it is nested more than {self._limits.nesting} deep (limits.nesting)")
        rules, most = self._rules, self._limits.fields
        for key, value in pairs:
            path = f"{prefix}{key}"
            rule = rules.get(path) or self._rule_for(path, value, decoded, now)
            if rule.may_be_time and _is_time(value, now):  # It would teach the model the date.
                if not rule.is_own_time:
                    self.other_time = path
                elif self.own_time is None:
                    self.own_time = value
                continue
            kind = type(value)
            if (
                rule.is_left_out
                and not _is_opened(rule, value)
                and not self._is_measured(rule, value)
            ):
                self.left_out.append(path)
                continue
            if (kind is float or kind is int) and rule.valid is None:
                if rule.name is not None:
                    fields[rule.name] = float(value) if -LARGEST < value < LARGEST else None
            elif kind is list and _is_burst(rule, value):
                self._reduce(rule, value, fields, decoded)
            elif kind is dict or kind is list:
                if rule.may_nest:
                    inner = value.items() if kind is dict else enumerate(value)
                    self._flatten(inner, path + ".", depth + 1, fields, decoded, now)
            elif rule.name is not None:
                self._store(rule.name, rule, value, fields, now)
            if len(fields) > most:
                raise ValueError(f"it has more than {most} fields (limits.fields)")

    def _is_measured(self, rule: _Rule, raw: object) -> bool:
        """Tell whether a value under a bookkeeping name is a measurement, and remember it."""
        if rule.lookalike is None:
            return False
        if type(raw) is list:
            samples = [to_value(sample) for sample in raw[:SHORTEST_BURST]]
            is_measured = any(map(is_lookalike_value, samples))
        else:
            value = to_value(raw, self._settings.decimal)
            if type(value) is str:
                value = parse_value(split_unit(value)[0], self._settings.decimal)
            was_measured = rule.name is not None
            is_measured = was_measured if value is None else is_lookalike_value(value, was_measured)
        if is_measured and rule.name is None:
            rule.name = rule.lookalike
            if len(self.measured) < self._limits.fields:
                self.measured.add(rule.name)
        return is_measured

    def _store(self, name: str, rule: _Rule, raw: object, fields: Fields, now: float) -> None:
        value, valid = to_value(raw, self._settings.decimal), rule.valid
        if type(value) is str:
            if _DATE.match(value) or name.lower() == "date":
                return  # As a category it would teach the model the date.
            number, unit = split_unit(value)
            if unit and type(measured := parse_value(number, self._settings.decimal)) is float:
                rule.unit = rule.unit or unit
                if unit == rule.unit:
                    value = measured
                else:
                    advice = f"{name!r} came in {rule.unit!r}, so {value!r} is taken as text."
                    self._notes.add("unit", advice, now)
            elif _DECIMAL_COMMA.fullmatch(number):
                advice = f'{name!r} is {value!r}, taken as missing. Set decimal = "," if it is one.'
                self._notes.add("decimal", advice, now)
                value = None
        if valid and not (type(value) is float and valid[0] <= value <= valid[1]):
            value = None
        fields[name] = value

    def _reduce(self, rule: _Rule, samples: list[Any], fields: Fields, decoded: Decoded) -> None:
        if rule.name is None:
            return
        rate_hz = self._rate_hz
        if not self._settings.bands_hz:
            bands = {f"band{number}": band for number, band in enumerate(octaves(4), 1)}
        elif rate_hz:
            bands = {
                f"band_{low:g}_{high:g}hz": (min(low / rate_hz, 1), min(high / rate_hz, 1))
                for low, high in self._settings.bands_hz
            }
        else:
            raise ValueError(f"the sample rate {self._settings.rate_field!r} is missing")
        axes: dict[str, Any] = {rule.name: samples}
        if samples and type(samples[0]) is list:  # One [x, y, z] per sample.
            width = len(samples[0])
            if width > 16 or any(type(each) is not list or len(each) != width for each in samples):
                raise ValueError(f"each sample of {rule.name!r} needs the same few axes")
            axes = {f"{rule.name}.{at}": [each[at] for each in samples] for at in range(width)}
        for name, axis in axes.items():
            for feature, value in summarise(axis, bands, rule.valid).items():
                fields[f"{name}.{feature}"] = value
            decoded.bursts.append(Burst(len(decoded.readings), name, axis, rate_hz))

    def _rule_for(self, path: str, first: object, decoded: Decoded, now: float) -> _Rule:
        if decoded is not self._message:
            self._message, self._new_names = decoded, 0
        self._new_names += 1
        if self._new_names > _NAMES_PER_FIELD * self._limits.fields:  # Each costs microseconds.
            raise ValueError("the message has too many different field names (limits.fields)")
        if len(path) > LONGEST_TEXT:
            raise ValueError(f"the field name {path!r:.40} is over {LONGEST_TEXT} characters long")
        if len(self._rules) >= 2 * _NAMES_PER_FIELD * self._limits.fields:  # Only a cache.
            self._rules.clear()
            self._unchanged.clear()
            self.timelike.clear()
        settings = self._settings
        name = settings.rename.get(path, path)
        asked_for = path in settings.fields or path in settings.rename
        refused = self._refused(path) or self._refused(name) or self._label_field in (path, name)
        parents = [path[: dot.start()] for dot in re.finditer(r"\.", path)]
        for met in (path, name, *parents):
            self._unmet.pop(met, None)
        wanted = any(map(self._chosen, (path, name, *parents))) and not refused
        is_housekeeping = any(map(self._housekeeping, (path, *parents)))
        is_left_out = wanted and not asked_for and (is_housekeeping or is_bookkeeping(path))
        asked_inside = any(n.startswith(path + ".") for n in (*settings.fields, *settings.rename))
        looks_timed = suggests_time(path) or _is_time(first, now, within_s=_LIVE_S)
        rule = self._rules[path] = _Rule(
            name=name if wanted and not is_left_out else None,
            may_nest=not refused and (asked_inside or not self._housekeeping(path)),
            valid=settings.valid.get(name) or settings.valid.get(path),
            is_burst=self._burst and bool(self._burst(path) or self._burst(name)),
            may_be_time=looks_timed and not (asked_for or refused),
            is_own_time=is_own_time(path),
            is_left_out=is_left_out,
            lookalike=name if is_left_out and not is_housekeeping and has_lookalike(path) else None,
        )
        special = path in self._beside or path == settings.rate_field or rule.valid
        if rule.lookalike in self.measured:
            rule.name = rule.lookalike
        elif rule.name == path and not special and len(self._unchanged) < self._limits.fields:
            self._unchanged.add(path)
            if looks_timed:
                self.timelike.add(path)
        return rule


def _is_time(raw: object, now: float, within_s: float | None = None) -> bool:
    """Tell whether `raw` is a date as text, or an epoch: any believable one, or one `within_s`."""
    if type(raw) is str and _DATE.match(raw):
        return True
    span = (now - within_s, now + within_s) if within_s else (EARLIEST, now + _FAST_CLOCK_S)
    number = to_value(raw)
    return type(number) is float and is_epoch(number, *span)


def _is_opened(rule: _Rule, value: object) -> bool:
    """Tell whether `value` holds fields, which are judged by their own names."""
    is_nested = type(value) is dict or (type(value) is list and not _is_burst(rule, value))
    return is_nested and rule.may_nest


def _is_burst(rule: _Rule, values: list[Any]) -> bool:
    if rule.is_burst is None:
        return len(values) >= SHORTEST_BURST and type(values[0]) is not dict
    return rule.is_burst
