"""The config's `[monitor]` table."""

from typing import Annotated

from msgspec import Meta, Struct


class AlarmSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    classes: Annotated[
        tuple[str | int, ...],
        Meta(description='Classes that raise an alarm, such as ["bearing", "leak"].'),
    ] = ()
    on_probability: Annotated[
        float,
        Meta(description="Their summed probability raises the alarm from here up.", gt=0, le=1),
    ] = 0.6
    off_probability: Annotated[
        float, Meta(description="It clears the alarm from here down.", ge=0, lt=1)
    ] = 0.4
    novelty: Annotated[bool, Meta(description="Whether novelty raises an alarm.")] = True
    on_novelty: Annotated[
        float, Meta(description="Novelty raises the alarm from here up.", gt=0, le=1)
    ] = 0.8
    off_novelty: Annotated[
        float, Meta(description="It clears the alarm from here down.", ge=0, lt=1)
    ] = 0.4
    on_delay_rows: Annotated[
        int, Meta(description="Rows in a row that it takes to raise an alarm.", ge=1)
    ] = 3
    on_delay_s: Annotated[
        float, Meta(description="Seconds for which the cause must also have lasted.", ge=0)
    ] = 0
    off_delay_rows: Annotated[
        int, Meta(description="Rows in a row that it takes to clear an alarm.", ge=1)
    ] = 10
    off_delay_s: Annotated[
        float, Meta(description="Seconds for which the cause must also have been gone.", ge=0)
    ] = 0
    silence: Annotated[bool, Meta(description="Whether a silent source raises an alarm.")] = True
    silent_after_s: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        Meta(description="Seconds without a row. Default: learned from each source's rhythm."),
    ] = None

    def __post_init__(self) -> None:
        for signal in ("probability", "novelty"):
            on, off = getattr(self, f"on_{signal}"), getattr(self, f"off_{signal}")
            if off >= on:
                raise ValueError(
                    f"monitor.alarms.off_{signal} is {off}, so an alarm raised at {on} would "
                    f"clear at once. Set it below on_{signal}."
                )


class NoveltySettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    enabled: Annotated[
        bool, Meta(description="Score each row against its source's past. Off: novelty is 0.")
    ] = True
    warm_up_rows: Annotated[
        int,
        Meta(description="A source's first rows, which are taken as normal.", ge=20, le=10**7),
    ] = 300
    accept_after_s: Annotated[
        float,
        Meta(description="A novel state becomes normal after lasting this long.", gt=0),
    ] = 7 * 86_400
    accept_after_visits: Annotated[
        int,
        Meta(description="It also does once it has come and gone this often.", ge=1, le=10**9),
    ] = 3
    ignore: Annotated[
        tuple[str, ...], Meta(description="Fields that are never novel. `*` matches any text.")
    ] = ("hour", "weekday")


class DriftSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    errors: Annotated[bool, Meta(description="Report a rise of the error rate.")] = True
    inputs: Annotated[
        bool, Meta(description="Report a lasting shift of a source's fields. Needs novelty.")
    ] = True


class AskSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    budget: Annotated[
        float,
        Meta(description="The share of rows for which a label is asked. 0: never.", ge=0, le=1),
    ] = 0


class HomeAssistantSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    enabled: Annotated[bool, Meta(description="Announce each source to Home Assistant.")] = False
    prefix: Annotated[
        str, Meta(description="Home Assistant's discovery prefix.", pattern=r"^[^#+\x00]+$")
    ] = "homeassistant"


class PrometheusSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    enabled: Annotated[bool, Meta(description="Serve metrics over HTTP.")] = False
    host: Annotated[
        str,
        Meta(description="The address to listen on. Whoever reaches it can read.", min_length=1),
    ] = "127.0.0.1"
    port: Annotated[int, Meta(description="The port to listen on.", ge=1, le=65_535)] = 9464


class MonitorSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    alarms: AlarmSettings = AlarmSettings()
    novelty: NoveltySettings = NoveltySettings()
    drift: DriftSettings = DriftSettings()
    ask: AskSettings = AskSettings()
    homeassistant: HomeAssistantSettings = HomeAssistantSettings()
    prometheus: PrometheusSettings = PrometheusSettings()
