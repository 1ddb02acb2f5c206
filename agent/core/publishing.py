"""Words predictions and notices as MQTT messages."""

from collections import defaultdict

from msgspec import json

from redpso.agent.config import Config
from redpso.agent.monitoring.homeassistant import discovery
from redpso.agent.outputs import Notice, Prediction
from redpso.agent.topics import agent_topic, source_topic
from redpso.state.outbox import Outgoing


class Wording:
    """Lasts for one connection, in which each source is announced once."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._announced: set[str] = set()

    def predictions(
        self, predictions: list[Prediction], first_seq: int, arrays: list[tuple[int, int]]
    ) -> list[Outgoing]:
        """`arrays` holds the sequence numbers at which the rows of each array start and stop."""
        messages: list[Outgoing] = []
        done = 0
        spans = [(start - first_seq, stop - first_seq) for start, stop in arrays]
        for start, stop in (*spans, (len(predictions), len(predictions))):
            for single in predictions[done:start]:
                messages.append(Outgoing(self._topic(single.source, messages), json.encode(single)))
            by_source = defaultdict(list)
            for prediction in predictions[start:stop]:
                by_source[prediction.source].append(prediction)
            for source, array in by_source.items():
                messages.append(Outgoing(self._topic(source, messages), json.encode(array)))
            done = stop
        return messages

    def notices(self, notices: list[Notice]) -> list[Outgoing]:
        config, messages = self._config, list[Outgoing]()
        for notice in notices:
            if (source := notice.source) is None:
                topic = agent_topic(config.name, notice.kind)
            else:
                topic = self._topic(source, messages, notice.kind)
            body = json.encode(notice.body) if notice.body else b""
            messages.append(Outgoing(topic, body, notice.retain))
            if source is not None and not body:
                self._announced.discard(source)
                entities = discovery(config.monitor, config.name, source)
                messages += [Outgoing(entity, b"", retain=True) for entity, _ in entities]
        return messages

    def _topic(self, source: str, messages: list[Outgoing], kind: str = "prediction") -> str:
        """Return the source's topic, and announce it in `messages` if it is new."""
        config = self._config
        if source not in self._announced:
            if len(self._announced) > 2 * config.limits.sources:
                self._announced.clear()
            self._announced.add(source)
            entities = discovery(config.monitor, config.name, source)
            messages += [Outgoing(topic, payload, retain=True) for topic, payload in entities]
        return source_topic(config.name, source, kind)
