import os

import pytest
from support.broker import MOSQUITTO, Broker, Peer
from support.daemon import Daemon

# A test that runs under a systemd unit must not take that unit's folders for its own.
for variable in ("STATE_DIRECTORY", "RUNTIME_DIRECTORY", "NOTIFY_SOCKET", "REDPSO_CONFIG"):
    os.environ.pop(variable, None)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture
def mosquitto():
    if MOSQUITTO is None:
        pytest.skip("mosquitto is not installed")


@pytest.fixture
def broker(mosquitto, tmp_path):
    with Broker(tmp_path / "broker") as running:
        yield running


@pytest.fixture
def peer(broker):
    with Peer(broker) as connected:
        yield connected


@pytest.fixture
def daemon(broker, tmp_path):
    """Configured for `broker`, and not yet started."""
    with Daemon(tmp_path / "agent", broker.url) as configured:
        yield configured
