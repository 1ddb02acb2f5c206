"""The config's `[mqtt]` table."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


class MqttSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    url: Annotated[str, Meta(description="The broker: mqtt, mqtts, ws or wss.")] = (
        "mqtt://127.0.0.1:1883"
    )
    protocol: Annotated[Literal["5", "3.1.1"], Meta(description="The MQTT version.")] = "5"
    client_id: Annotated[
        str | None,
        Meta(description="Default: `redpso-NAME`. The publishing connection adds `-out`."),
    ] = None
    username: Annotated[str | None, Meta(description="The user to log in as.")] = None
    password_file: Annotated[
        str | None,
        Meta(
            description="A file that holds the password. Without one, the environment "
            "variable below or the systemd credential `mqtt-password` is used."
        ),
    ] = None
    password_env: Annotated[
        str, Meta(description="The environment variable that holds the password.")
    ] = "REDPSO_MQTT_PASSWORD"
    ca_file: Annotated[
        str | None, Meta(description="Certificates to trust in place of the system's.")
    ] = None
    cert_file: Annotated[str | None, Meta(description="A client certificate (PEM).")] = None
    key_file: Annotated[
        str | None, Meta(description="Its key, if that is not in the same file.")
    ] = None
    keepalive_s: Annotated[
        int, Meta(ge=1, le=65535, description="How often a connection is tested.")
    ] = 60
    session_expiry_s: Annotated[
        int,
        Meta(ge=1, lt=2**32, description="How long the broker queues for a stopped agent."),
    ] = 30 * 86400
    window: Annotated[
        Annotated[int, Meta(ge=1, le=4000)] | None,
        Meta(
            description="Messages that the broker may send unacknowledged. Default: 1000; with "
            "MQTT 3.1.1, where the broker decides, 20."
        ),
    ] = None

    def __post_init__(self) -> None:
        # The URL is not quoted in these errors: it might hold a password.
        if "@" in self.url:
            raise ValueError("url must not hold a login; use username and password_file")
        url = urlsplit(self.url)
        if url.scheme not in PORTS or not url.hostname or url.port == 0:
            raise ValueError("url must look like mqtt://HOST:1883 (or mqtts, ws, wss)")
        if not self.secure and (self.ca_file or self.cert_file):
            raise ValueError("certificates are set, but url is not mqtts:// or wss://")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")

    @property
    def secure(self) -> bool:
        return urlsplit(self.url).scheme in ("mqtts", "wss")

    @property
    def address(self) -> tuple[str, int]:
        url = urlsplit(self.url)
        return str(url.hostname), url.port or PORTS[url.scheme]

    @property
    def inbound_window(self) -> int:
        return self.window or (1000 if self.protocol == "5" else 20)
