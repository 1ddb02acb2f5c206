"""TLS, logins and other transports, against a real mosquitto."""

import os
import subprocess
from pathlib import Path

import pytest
import trustme
from support import plant
from support.broker import Broker, Peer, free_port
from support.daemon import DATA, Daemon

from redpso.state.checkpoints import Checkpoints

PASSWORD = "correct-horse-battery"


@pytest.fixture
def guarded(mosquitto, tmp_path):
    """A broker whose further listeners want TLS, a client certificate and a password."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in ("127.0.0.1", "gateway"):
        pem = authority.issue_cert(name).private_key_and_cert_chain_pem
        pem.write_to_path(tmp_path / f"{name}.pem")
    subprocess.run(
        ["mosquitto_passwd", "-c", "-b", tmp_path / "users", "pump", PASSWORD], check=True
    )
    ports = {"mqtts": free_port(), "wss": free_port()}
    guards = (
        f"cafile {tmp_path}/ca.pem\ncertfile {tmp_path}/127.0.0.1.pem\n"
        f"keyfile {tmp_path}/127.0.0.1.pem\nrequire_certificate true\n"
    )
    settings = (
        f"password_file {tmp_path}/users\nlistener {ports['mqtts']} 127.0.0.1\n{guards}"
        f"listener {ports['wss']} 127.0.0.1\nsocket_domain ipv4\nprotocol websockets\n{guards}"
    )
    with Broker(tmp_path / "broker", settings=settings) as broker:
        broker.urls = {scheme: f"{scheme}://127.0.0.1:{port}" for scheme, port in ports.items()}
        yield broker


LOGIN = 'username = "pump"\ncert_file = "../gateway.pem"\n'
TRUST = 'ca_file = "../ca.pem"\n'


@pytest.mark.parametrize(
    ("scheme", "place"), [("mqtts", "file"), ("mqtts", "environment"), ("wss", "credential")]
)
def test_a_guarded_broker_is_reached_and_the_password_is_kept(guarded, tmp_path, scheme, place):
    (tmp_path / "mqtt-password").write_text(PASSWORD + "\n")
    mqtt = LOGIN + TRUST + ('password_file = "../mqtt-password"' if place == "file" else "")
    variables = {
        "environment": {"REDPSO_MQTT_PASSWORD": PASSWORD},
        "credential": {"CREDENTIALS_DIRECTORY": str(tmp_path)},
    }.get(place, {})
    with (
        Daemon(tmp_path / "agent", guarded.urls[scheme], mqtt=mqtt) as daemon,
        Peer(guarded) as peer,
    ):
        daemon.start(env={**os.environ, **variables})
        for reading, _ in plant.rows(600):
            peer.send(DATA, reading)
        status = daemon.wait_for(lambda status: status["predictions"] == 600)
        daemon.stop()
    assert len(peer.heard("prediction")) > 500

    stored = Path(daemon.state_dir, "store.sqlite").read_bytes()
    seen = status, daemon.log.read_text(), stored, Checkpoints(Path(daemon.state_dir)).load(1)
    assert PASSWORD not in repr(seen)


@pytest.mark.parametrize(
    ("mqtt", "host", "told"),
    [
        (LOGIN, "127.0.0.1", "certificate verify failed"),
        (LOGIN + TRUST, "localhost", "mismatch"),
        (LOGIN + TRUST, "127.0.0.1", "Not authorized"),
    ],
    ids=["unknown authority", "other host name", "wrong password"],
)
def test_an_untrusted_broker_or_a_bad_login_is_reported(guarded, tmp_path, mqtt, host, told):
    url = guarded.urls["mqtts"].replace("127.0.0.1", host)
    with Daemon(tmp_path / "agent", url, mqtt=mqtt) as daemon:
        daemon.start(connected=False, env={**os.environ, "REDPSO_MQTT_PASSWORD": "wrong"})
        status = daemon.wait_for(lambda status: told in status["warnings"][0])
    assert not status["connected"]
