"""The status object."""

from typing import Any

from redpso.agent.core.engine import Engine
from redpso.agent.core.pipeline import not_ready

HEADLINE_TOTALS = ("readings", "predictions", "labels_learned", "blocks", "rejected")
_DROPS = (
    *("dropped_by_broker", "messages_undelivered", "rows_lost"),
    *("labels_lost", "labels_beyond_classes"),
)
_WARNINGS = {
    "messages_at_qos0": "{} messages came at QoS 0, which a crash or an outage can lose",
    "sessions_lost": "the broker lost the MQTT session {} times; turn its persistence on",
    "dropped_by_broker": "the broker dropped {} messages; raise its max_queued_messages",
    "rows_unknown": "{} rows had no field that the model has learned; was one renamed?",
    "labels_beyond_classes": "{} labels were of more classes than the model can learn",
    "bad_clocks": "{} readings had an impossible time; their arrival time was used",
}


def engine_status(engine: Engine, now: float) -> dict[str, Any]:
    """Return the status of an agent that is not running. A running one adds to it."""
    totals, pipeline, recorder = engine.store.totals, engine.pipeline, engine.recorder
    monitor, window = pipeline.monitor.status(), pipeline.window.describe()
    warnings = [
        *engine.troubles,
        *(text.format(totals[name]) for name, text in _WARNINGS.items() if totals[name]),
        *engine.intake.decoder.warnings(now),
        *window.pop("warnings"),
        *monitor["warnings"],
    ]
    if totals["duplicates"] > max(10, totals["readings"]):
        warnings.append("most readings are dropped as duplicates; does `id` name the device?")
    model = pipeline.learner.describe()
    warnings += [f"{name!r} has too many values to learn from" for name in model["set_aside"]]
    if model["overflow"]["columns"]:
        warnings.append("the model has all the columns that it can; it ignores further fields")
    if failure := engine.store.database.failure:
        warnings.insert(0, f"the disk has failed ({failure}); a crash now would lose recent data")
    if recorder.checkpoint_failure:
        warnings.insert(0, recorder.checkpoint_failure)
    newest = recorder.newest
    return {
        "name": engine.config.name,
        "connected": False,
        "mode": pipeline.learner.mode,
        "mode_choice": engine.mode_choice,
        "mode_cause": None,
        "backlog_s": 0.0,
        **{name: totals[name] for name in HEADLINE_TOTALS},
        "dropped": sum(totals[name] for name in _DROPS) + window["dropped"],
        "learning": {
            "paused": recorder.ledger.paused,
            "put_off": engine.store.put_off,
            "why_not": _why_not_learning(engine),
        },
        **monitor,
        "warnings": warnings,
        "counters": {name: n for name, n in totals.items() if n and name not in HEADLINE_TOTALS},
        "recent_rejections": list(engine.intake.complaints.recent),
        "checkpoint": newest and {"seq": newest.seq, "created": newest.created},
        "broker": None,
        "window": window,
        "model": {
            "variant": pipeline.learner.variant,
            "classes": list(pipeline.learner.classes),
            "learned": pipeline.learner.learned,
            **model,
        },
    }


def _why_not_learning(engine: Engine) -> str | None:
    totals, labels, learner = engine.store.totals, engine.config.labels, engine.pipeline.learner
    strays = totals["labels_early"] + totals["labels_unmatched"] + totals["ranges_empty"]
    if engine.recorder.ledger.paused:
        return "learning is paused; `redpso learning resume` goes on"
    if engine.router.postponing:
        return "the CPU is short; labels wait on disk and are learned later"
    if len(learner.classes) > 1:
        return None
    if learner.learned:
        return not_ready(learner.classes)
    if not totals["readings"]:
        seen = totals["rejected"] + totals["ignored"]
        return "no reading has arrived" + ("; see `redpso inspect`" if seen else "")
    if not totals["predictions"]:
        return "readings arrive but make no rows; check the window's gate and trigger"
    if strays:
        hint = "" if any(each.id for each in engine.config.inputs) else " (no input sets `id`)"
        return f"labels arrive but match no row; check their source, id and time{hint}"
    if not (labels.topic or labels.field or labels.state_topic):
        return "the config names no source of labels; add [labels], or use `redpso label`"
    return "no label has arrived"
