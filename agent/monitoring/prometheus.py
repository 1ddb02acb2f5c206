"""The status object as Prometheus metrics."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from redpso.agent.errors import UserError
from redpso.agent.monitoring.settings import MonitorSettings

if TYPE_CHECKING:
    from prometheus_client import Metric

TOTALS = {
    "readings": "Readings received.",
    "predictions": "Rows answered.",
    "labels_learned": "Labelled rows learned.",
    "blocks": "Blocks of labelled rows closed.",
    "rejected": "Messages that could not be read.",
    "dropped": "Readings dropped under overload.",
}


@contextmanager
def serve(settings: MonitorSettings, status: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """Answer scrapes from a thread of its own, if the settings ask for it."""
    chosen = settings.prometheus
    if not chosen.enabled:
        yield
        return

    from prometheus_client import CollectorRegistry, start_http_server

    registry = CollectorRegistry()
    registry.register(_Collector(status))
    try:
        server, thread = start_http_server(chosen.port, chosen.host, registry)
    except OSError as error:
        raise UserError(
            f"Cannot serve metrics on {chosen.host}:{chosen.port}: {error.strerror}. "
            "Change monitor.prometheus.host or port."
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

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily

        status = self._status()
        for name, meaning in TOTALS.items():
            yield CounterMetricFamily(f"redpso_{name}", meaning, status[name])
