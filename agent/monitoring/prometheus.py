"""The status object as Prometheus metrics."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

lazy from prometheus_client import CollectorRegistry, Metric, start_http_server
lazy from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from redpso.agent.errors import UserError
from redpso.agent.monitoring.settings import MonitorSettings
from redpso.model.variants import MODES


@contextmanager
def serve(settings: MonitorSettings, status: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """Answer scrapes from a thread of its own, if the settings ask for it."""
    chosen = settings.prometheus
    if not chosen.enabled:
        yield
        return

    registry = CollectorRegistry()
    registry.register(_Collector(status))
    try:
        server, thread = start_http_server(chosen.port, chosen.host, registry)
    except OSError as error:
        raise UserError(
            f"cannot serve metrics on {chosen.host}:{chosen.port}: {error.strerror}; "
            "change monitor.prometheus.host or port"
        ) from error
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


class _Collector:
    def __init__(self, status: Callable[[], dict[str, Any]]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        for name, meaning, total in _counters(status):
            yield CounterMetricFamily(f"redpso_{name}", meaning, total)
        for name, meaning, value in _gauges(status):
            if value is not None:
                yield GaugeMetricFamily(f"redpso_{name}", meaning, value)
        for name, meaning, label, values in _labelled(status):
            family = GaugeMetricFamily(f"redpso_{name}", meaning, labels=[label])
            for key, value in values.items():
                if value is not None:
                    family.add_metric([key], value)
            yield family


def _counters(status: dict[str, Any]) -> Iterator[tuple[str, str, int]]:
    yield "readings", "Readings received.", status["readings"]
    yield "predictions", "Rows answered.", status["predictions"]
    yield "labels_learned", "Labelled rows learned.", status["labels_learned"]
    yield "labels_asked", "Labels asked for.", status["labels_asked"]
    yield "blocks", "Blocks of labelled rows closed.", status["blocks"]
    yield "rejected", "Messages or items that could not be read.", status["rejected"]
    yield "dropped", "Messages, rows or labels lost at a limit.", status["dropped"]
    yield "alarms_raised", "Alarms raised, or given a new cause.", status["alarms"]["raised"]
    yield "drift_events", "Drift events.", status["drift"]["events"]


def _gauges(status: dict[str, Any]) -> Iterator[tuple[str, str, float | None]]:
    yield "connected", "1 while the broker is connected.", status["connected"]
    yield "backlog_seconds", "How far behind the agent is.", status["backlog_s"]
    yield "learning_paused", "1 while learning is paused.", status["learning"]["paused"]
    yield "sources", "Sources known.", status["window"]["sources"]
    yield "alarms_on", "Sources whose alarm is on.", status["alarms"]["on"]
    yield "warnings", "Warnings in the status.", len(status["warnings"])
    yield "accuracy_ratio", "Accuracy over all scored labels.", status["accuracy"]
    yield "label_delay_seconds", "The median wait for recent labels.", status["label_delay_s"]


def _labelled(status: dict[str, Any]) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    recent, broker = status["recent"], status["broker"]
    modes = {mode: mode == status["mode"] for mode in MODES}
    accuracies = {"model": recent["accuracy"]} | {k: recent[k] for k in ("no_change", "majority")}
    alarms = {alarm["source"]: 1 for alarm in status["alarms"]["newest"]}
    reliance = status["model"]["feature_reliance"]
    ages_s = broker["last_message_age_s"] if broker else {}
    yield "mode", "1 for the current mode.", "mode", modes
    yield "recent_accuracy_ratio", "Accuracy over recent labels.", "predictor", accuracies
    yield "recall_ratio", "Recall over all scored labels.", "class", status["recall"]
    yield "alarm", "1 for each of the newest alarms that are on.", "source", alarms
    yield "feature_reliance_ratio", "What the trees rely on.", "feature", reliance
    yield "last_message_age_seconds", "Time since a subscription's last message.", "topic", ages_s
