"""The config file."""

import os
import tomllib
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

import msgspec
from msgspec import Meta, Struct
lazy from tzlocal import get_localzone

from redpso.agent.errors import UserError
from redpso.agent.monitoring.settings import MonitorSettings
from redpso.agent.mqtt.settings import MqttSettings
from redpso.agent.validation import convert, suggestion
from redpso.model.variants import DEFAULT_VARIANT, VARIANTS
from redpso.sensors.settings import (
    InputSettings,
    LabelSettings,
    LimitSettings,
    Profile,
    WindowSettings,
)
lazy from redpso.sensors.decoder import Decoder
lazy from redpso.sensors.window import Window

SYSTEM_CONFIGS = Path("/etc/redpso")
SYSTEM_STATE = Path("/var/lib")
ModeChoice = Literal["auto", "red-pso", "red2"]


class ModelSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    variant: Annotated[
        str, Meta(description=f"One of {', '.join(VARIANTS)}. A change starts a new model.")
    ] = DEFAULT_VARIANT
    mode: Annotated[
        ModeChoice, Meta(description="`auto` drops to RED2 when behind; the others pin the mode.")
    ] = "auto"
    seed: Annotated[int, Meta(ge=0, lt=2**32, description="Seeds a new model.")] = 1
    threads: Annotated[
        int, Meta(ge=1, le=64, description="Cores for the trees. Predictions do not change.")
    ] = 1

    def __post_init__(self) -> None:
        if self.variant not in VARIANTS:
            raise ValueError(f"variant is {self.variant!r}; use one of {', '.join(VARIANTS)}")


class StoreSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    commit_interval_s: Annotated[
        float,
        Meta(gt=0, le=300, description="The longest wait for a commit. Shorter wears flash."),
    ] = 10
    checkpoint_interval_s: Annotated[
        float,
        Meta(gt=0, description="Time between checkpoints. Shorter restarts sooner after a crash."),
    ] = 3600


class Config(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    name: Annotated[str, Meta(description="In topics and the client id.")] = "plant"
    state_dir: Annotated[
        str,
        Meta(
            description="Relative to this file. Under systemd, the unit's state directory "
            "replaces a relative path."
        ),
    ] = "state"
    timezone: Annotated[
        str | None, Meta(description="For times written without a zone. Default: the machine's.")
    ] = None
    mqtt: MqttSettings | None = None
    inputs: tuple[InputSettings, ...] = ()
    labels: LabelSettings = LabelSettings()
    window: WindowSettings = WindowSettings()
    model: ModelSettings = ModelSettings()
    monitor: MonitorSettings = MonitorSettings()
    store: StoreSettings = StoreSettings()
    limits: LimitSettings = LimitSettings()
    profiles: dict[str, Profile] = {}

    def __post_init__(self) -> None:
        if not 0 < len(self.name) <= 64 or not self.name.isprintable() or {*self.name} & {*"/+#"}:
            raise ValueError(f"name is {self.name!r}; use 1 to 64 characters, and none of / + #")
        if self.timezone is not None:
            try:
                ZoneInfo(self.timezone)
            except KeyError, ValueError, OSError:
                places = [name for name in available_timezones() if "/" in name or name == "UTC"]
                hint = suggestion(self.timezone, places) or "; try Europe/Berlin"
                raise ValueError(f"timezone {self.timezone!r} is unknown{hint}") from None

    @property
    def zone(self) -> tzinfo:
        return time_zone(self.timezone)

    def decoder(self) -> Decoder:
        try:
            Window(self.window, self.limits, self.zone)  # It checks its settings against limits.
            return Decoder(self.inputs, self.labels, self.limits, self.profiles, self.zone)
        except ValueError as error:
            raise UserError(f"config: {error}") from error


def time_zone(name: str | None) -> tzinfo:
    """Return the zone of this name, or else the machine's."""
    if name is not None:
        return ZoneInfo(name)
    try:
        return get_localzone()
    except (KeyError, ValueError) as error:
        raise UserError(f"the machine's time zone is unclear; set timezone ({error})") from None


def find_config(path: Path | str | None) -> Path:
    if path is not None:
        return Path(path)
    for usual in (Path("redpso.toml"), SYSTEM_CONFIGS / "redpso.toml"):
        if os.path.lexists(usual):
            return usual
    raise UserError(f"no redpso.toml here or in {SYSTEM_CONFIGS}; try --config or `redpso init`")


def load_config(path: Path | str | None) -> Config:
    """Read a config, with every path in it made absolute."""
    file = find_config(path).absolute()
    try:
        config = parse_config(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}") from error
    except (ValueError, UserError, RecursionError) as error:
        raise UserError(f"{file}: {error}") from error
    mqtt = config.mqtt
    if mqtt is not None:
        paths = {
            key: str(file.parent / os.path.expanduser(os.path.expandvars(value)))  # noqa: PTH111
            for key in ("password_file", "ca_file", "cert_file", "key_file")
            if (value := getattr(mqtt, key))
        }
        mqtt = msgspec.structs.replace(mqtt, **paths)
    return msgspec.structs.replace(config, mqtt=mqtt, state_dir=str(_state_dir(config, file)))


def parse_config(table: dict[str, Any]) -> Config:
    """Check a config that is given as a dict, laid out like the file."""
    return convert(msgspec.to_builtins(table, enc_hook=os.fspath), Config)


def state_dir_despite_errors(path: Path | str | None) -> str:
    """Find the agent of a config that has been spoilt while it runs."""
    file = find_config(path).absolute()
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
        table = tomllib.loads("\n".join(line for line in lines if line.startswith("state_dir")))
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {file}: {error}") from error
    return str(_state_dir(parse_config(table), file))


def _state_dir(config: Config, file: Path) -> Path:
    folder = Path(config.state_dir).expanduser()
    if folder.is_absolute():
        return folder
    if units_folders := os.environ.get("STATE_DIRECTORY"):
        return Path(units_folders.split(":")[0])
    if file.parent == SYSTEM_CONFIGS:  # An administrator's command finds the service's state.
        return SYSTEM_STATE / ("redpso" if file.stem == "redpso" else f"redpso-{file.stem}")
    return file.parent / folder
