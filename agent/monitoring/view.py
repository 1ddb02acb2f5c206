"""The status object, for a terminal."""

from collections.abc import Iterable, Iterator
from typing import Any

from rich.table import Table
from rich.text import Text

from redpso.agent.monitoring.wording import cause, duration, listed, local_time, percent
from redpso.agent.text import printable

ALARMS_MAX = 6
ITEMS_MAX = 8
BAR_CELLS = 20

Line = tuple[str, str, str]  # Heading, text, style.


def render(status: dict[str, Any]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    previous = None
    for part in (_agent, _trouble, _scores, _details):
        for heading, text, style in part(status):
            table.add_row("" if heading == previous else heading, Text(printable(text), style))
            previous = heading
    return table


def _agent(status: dict[str, Any]) -> Iterator[Line]:
    model, learning = status["model"], status["learning"]
    why = status["mode_cause"] or (status["mode_choice"] != "auto" and "pinned")
    mode = f"{status['mode']} mode" + (f" ({why})" if why else "")
    yield "Agent", f"{status['name']}: {model['variant']} in {mode}", ""
    if broker := status["broker"]:
        link = "connected" if status["connected"] else "not connected"
        style = "green" if status["connected"] else "red"
        yield "Broker", f"{link}, backlog {duration(status['backlog_s'])}", style
        for topic, age_s in list(broker["last_message_age_s"].items())[:ITEMS_MAX]:
            heard = "nothing yet" if age_s is None else f"{duration(age_s)} ago"
            yield "Broker", f"{topic}: {heard}", "dim"
    totals = {name: status[name] for name in ("readings", "predictions", "rejected", "dropped")}
    yield "Rows", _counts({"sources": status["window"]["sources"], **totals}), ""
    labels = {
        "labels learned": status["labels_learned"],
        "blocks": status["blocks"],
        **({"asked for": status["labels_asked"]} if status["labels_asked"] else {}),
        **({"put off": learning["put_off"]} if learning["put_off"] else {}),
    }
    delay_s = status["label_delay_s"]
    delay = "" if delay_s is None else f", label delay {duration(delay_s)}"
    yield "Learning", _counts(labels) + delay, ""
    if learning["why_not"]:
        yield "Learning", learning["why_not"], "yellow"


def _trouble(status: dict[str, Any]) -> Iterator[Line]:
    alarms = status["alarms"]
    if not alarms["on"]:
        yield "Alarms", "none on", "green"
    for alarm in alarms["newest"][:ALARMS_MAX]:
        yield (
            "Alarms",
            f"{alarm['source']} since {local_time(alarm['since'])}, {cause(alarm)}",
            "red",
        )
    if alarms["on"] > ALARMS_MAX:
        yield "Alarms", f"and {alarms['on'] - ALARMS_MAX:,} more", "red"
    for warning in status["warnings"]:
        yield "Warnings", warning, "yellow"


def _scores(status: dict[str, Any]) -> Iterator[Line]:
    recent = status["recent"]
    if not recent["labels"]:
        return
    for key, name in (
        ("accuracy", f"over the last {recent['labels']:,} labels"),
        ("no_change", "by repeating the last label known"),
        ("majority", "by the commonest class"),
    ):
        bar = ("━" * round(BAR_CELLS * recent[key])).ljust(BAR_CELLS)
        style = "cyan" if key == "accuracy" else "dim"
        yield "Accuracy", f"{bar} {percent(recent[key]):>6} {name}", style
    overall = f"{percent(status['accuracy']):>6} over all {status['labels_scored']:,}"
    yield "Accuracy", f"{'':{BAR_CELLS}} {overall}", ""
    yield "Recall", _shares(sorted(status["recall"].items(), key=lambda item: item[1] or 0)), ""
    if features := [item for item in status["model"]["feature_reliance"].items() if item[1]]:
        yield "Relies on", _shares(features), ""


def _details(status: dict[str, Any]) -> Iterator[Line]:
    for event in status["drift"]["newest"][:3]:
        source = f"{event['source']}: " if event["source"] else ""
        yield "Drift", f"{local_time(event['time'])} {source}{event['text']}", ""
    if names := sorted({*status["window"]["set_aside"], *status["model"]["set_aside"]}):
        yield "Set aside", listed(names, ITEMS_MAX), ""
    if status["counters"]:
        yield "Counters", _counts(status["counters"]), "dim"
    if checkpoint := status["checkpoint"]:
        yield "Checkpoint", f"{checkpoint['seq']}, of {local_time(checkpoint['created'])}", "dim"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items())


def _shares(shares: Iterable[tuple[str, float | None]]) -> str:
    return listed([f"{name} {percent(share)}" for name, share in shares], ITEMS_MAX)
