"""Turns a sample of a broker's messages into inputs and label settings."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import tzinfo

from msgspec import Struct

from redpso.sensors.decoder import Decoder, is_agent_output
from redpso.sensors.formats.csv_lines import is_header, lines_of
from redpso.sensors.messages import Message
from redpso.sensors.packing import unpacked
from redpso.sensors.settings import InputSettings, LabelSettings, LimitSettings
from redpso.sensors.survey.recognise import Guess, is_id_key, is_source_key, recognise
from redpso.sensors.topics import SOURCE, TopicPattern

MOST_INPUTS = 40
_MOST_TOPICS = 5000
_MOST_BYTES = 64 << 20
_SAMPLES_PER_TOPIC = 20
_PARTIAL_FORMATS = {"zigbee2mqtt", "shelly", "sparkplug", "tasmota", "esphome", "homeassistant"}

_POINT_FORMATS = {"influx", "telegraf", "senml"}


class Proposed(Struct):
    """An input, and what it made of the sample."""

    settings: InputSettings
    sources: list[str]
    fields: list[str]
    problem: str | None
    id_field: str | None  # Also where it is not sure enough to be set.
    is_partial: bool  # A source sends its fields in several readings.


class Proposal(Struct):
    messages: int
    inputs: list[Proposed]
    label_topic: str | None
    label_id: str | None  # The key by which label messages name a reading.
    join: bool
    unused: list[str]  # Topics that were heard, and that nothing above takes.


def propose(heard: Iterable[Message], zone: tzinfo) -> Proposal:
    count, samples = _sample(heard)
    guesses = [(m, guess) for m in samples if (guess := recognise(m.topic, m.payload))]
    families = {
        g.topic: TopicPattern(g.topic) for _, g in guesses if g.is_family and _fits(g.topic)
    }
    guesses = [
        (message, guess)
        for message, guess in guesses
        if _fits(guess.topic)
        and (guess.is_family or not any(f.matches(message.topic) for f in families.values()))
    ]
    places = _source_places({guess for _, guess in guesses if not guess.is_family})
    groups: dict[str, list[tuple[Message, Guess]]] = defaultdict(list)
    label_topic, label_id = None, None
    for message, guess in guesses:
        topic = guess.topic if guess.is_family else _with_source(guess.topic, places)
        if guess.format == "labels":
            label_topic = label_topic or topic
            if "from" not in guess.keys:
                label_id = label_id or min(filter(is_id_key, guess.keys), default=None)
        else:
            groups[topic].append((message, guess))
    groups.pop(label_topic or "", None)
    chosen = sorted(groups, key=lambda topic: -len(groups[topic]))[:MOST_INPUTS]
    inputs = [_try_out(topic, groups[topic], label_id, zone) for topic in sorted(chosen)]

    taken = [TopicPattern(topic) for topic in (*chosen, *filter(None, [label_topic]))]
    topics = sorted({message.topic for message in samples})
    inputs_per_source = Counter(source for each in inputs for source in each.sources)
    return Proposal(
        count,
        inputs,
        label_topic,
        label_id,
        join=any(each.settings.format in _PARTIAL_FORMATS for each in inputs)
        or any(each.is_partial for each in inputs)
        or any(number > 1 for number in inputs_per_source.values()),
        unused=[topic for topic in topics if not any(each.matches(topic) for each in taken)],
    )


def _sample(heard: Iterable[Message]) -> tuple[int, list[Message]]:
    count = size = 0
    per_topic: Counter[str] = Counter()
    samples = []
    for message in heard:
        if is_agent_output(message.topic) or message.topic.startswith("$"):
            continue
        count += 1
        has_room = message.topic in per_topic or len(per_topic) < _MOST_TOPICS
        fits = len(message.payload) <= LimitSettings().payload_bytes and size < _MOST_BYTES
        if has_room and fits and per_topic[message.topic] < _SAMPLES_PER_TOPIC:
            per_topic[message.topic] += 1
            size += len(message.payload)
            samples.append(message)
    return count, samples


def _fits(topic: str) -> bool:
    try:
        TopicPattern(topic)
    except ValueError:
        return False
    return True


def _source_places(guesses: set[Guess]) -> set[tuple[str, ...]]:
    """Return the topic beginnings that end in a machine's name.

    Topics name machines where they differ in one level alone and carry the same fields.
    """
    alike: dict[object, set[tuple[str, ...]]] = defaultdict(set)
    for guess in guesses:
        levels = tuple(guess.topic.split("/"))
        is_bare = guess.keys <= {"value", "state", "time", "ts", "timestamp", "unit"}
        for at in range(len(levels)):
            rest = levels[at + 1 :]
            if not (is_bare and rest in ((), ("state",), ("value",))):  # There it names a field.
                alike[levels[:at], rest, guess.format, guess.keys].add(levels[: at + 1])
    return {place for places in alike.values() if len(places) > 1 for place in places}


def _with_source(topic: str, places: set[tuple[str, ...]]) -> str:
    levels = topic.split("/")
    for at in range(len(levels)):
        if tuple(levels[: at + 1]) in places:
            return "/".join((*levels[:at], SOURCE, *levels[at + 1 :]))
    return topic


def _try_out(
    topic: str, heard: list[tuple[Message, Guess]], label_id: str | None, zone: tzinfo
) -> Proposed:
    guess = max((guess for _, guess in heard), key=lambda guess: guess.columns)
    is_plain = guess.format in ("json", "msgpack")
    held: dict[str, list[tuple[str, str]]] = defaultdict(list)  # Each key's topics and values.
    measured = {key for _, each in heard for key in each.measured}
    for message, each in heard if is_plain else ():
        for key, value in each.names:
            if key not in measured:
                held[key].append((message.topic, value))
    in_all = [key for key in held if all(key in each.keys for _, each in heard)]
    sources = [key for key in in_all if is_source_key(key) and len(set(held[key])) > 1]
    ids = sorted(filter(is_id_key, held), key=lambda key: (not _varies(held[key]), key != label_id))
    is_bare = is_plain and not guess.keys
    names = [level for level in topic.split("/") if level not in (SOURCE, "state", "value")]
    settings = InputSettings(
        topic=topic,
        format=guess.format,
        id=ids[0] if ids and (label_id or _varies(held[ids[0]])) else None,
        source_field=sources[0] if sources and SOURCE not in topic else None,
        name="/".join(names[1:]) if is_bare and SOURCE in topic and len(names) > 1 else None,
        columns=_columns([message for message, _ in heard], guess) if guess.columns else (),
        delimiter=guess.delimiter,
        decimal="," if guess.decimal == "," else ".",
    )
    decoder = Decoder([settings], LabelSettings(), LimitSettings(), {}, zone)
    results = [decoder.decode(m.topic, m.payload, False, m.received) for m, _ in heard]
    readings = [reading for each in results if not each.ignored for reading in each.readings]
    problems = [why for each in results for why in each.rejected]
    problems += decoder.warnings(heard[-1][0].received)
    shapes = {(reading.source, frozenset(unpacked(reading.fields))) for reading in readings}
    sent_by = sorted({reading.source for reading in readings})
    return Proposed(
        settings,
        sent_by,
        list(dict.fromkeys(name for reading in readings for name in unpacked(reading.fields))),
        problems[0] if problems else None,
        id_field=ids[0] if ids else None,
        is_partial=guess.format in _POINT_FORMATS and len(shapes) > len(sent_by),
    )


def _columns(messages: list[Message], guess: Guess) -> tuple[str, ...]:
    """Return names for CSV columns, or none if each message brings its own."""
    headers, has_bare_lines = [], False
    for message in messages:
        with suppress(ValueError):  # A stray message says nothing about the columns.
            first, *rest = lines_of(message.payload, guess.delimiter)
            names = [name.strip() for name in first]
            if is_header(names, guess.decimal) and (rest or len(names) == guess.columns):
                headers.append(tuple(names))
            elif len(names) == guess.columns:
                has_bare_lines = True
    if headers:
        return headers[0] if has_bare_lines else ()
    return tuple(f"column{number}" for number in range(1, guess.columns + 1))


def _varies(sent: list[tuple[str, str]]) -> bool:
    """Tell whether some topic sent two values, and none repeated one."""
    return len(set(sent)) == len(sent) > len(dict(sent))
