"""`redpso train`: learn from a file of history."""

from collections import Counter

from redpso.agent.cli import files
from redpso.agent.cli.options import AsJson, ConfigPath
from redpso.agent.cli.output import show
from redpso.agent.errors import UserError
lazy from redpso.agent.config import load_config
lazy from redpso.agent.control.session import session
lazy from redpso.agent.replay.history import History


def train(
    file: files.File,
    config_path: ConfigPath = None,
    label: files.Label = None,
    exact_labels: files.ExactLabels = None,
    source: files.Source = None,
    source_column: files.SourceColumn = None,
    time: files.Time = None,
    time_format: files.TimeFormat = None,
    ignore: files.Ignore = None,
    keep: files.Keep = None,
    decimal: files.Decimal = None,
    encoding: files.Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Teach the agent, running or stopped, from labelled history in a file."""
    config = load_config(config_path)
    table = files.read_for(
        config,
        file,
        source,
        label=label,
        exact_labels=exact_labels,
        source_column=source_column,
        time=time,
        time_format=time_format,
        ignore=ignore,
        keep=keep,
        decimal=decimal,
        encoding=encoding,
    )
    history = History(table, config, source)
    classes = Counter(name for name in history.classes if name is not None)
    files.check_classes(table.labels.name, classes)
    window = config.window
    timed = window.every_s or window.calendar or any(each.span_s for each in window.features)
    if table.times is None and timed:
        raise UserError("the config's window needs each row's time; name its column with --time")
    files.tell(*table.notes)
    if history.absent:
        files.tell(f"The config names fields that the file lacks: {history.absent}.")

    rows = learned = 0
    with files.progress_bars() as bars:
        bar = bars.add_task(files.LOADING, total=len(table))
        with session(config) as agent:
            for number, readings in enumerate(history.slices()):
                answer = agent.call("train", readings=readings, is_first=not number)
                rows, learned = rows + answer["rows"], learned + answer["learned"]
                bars.update(bar, advance=len(readings), description="Learning")
    if not learned:
        raise UserError(
            f"nothing was learned from {len(table):,} readings: check that the file has the "
            f"fields that window.gate and window.trigger name; it has {history.fields[:20]}"
        )
    if rows > learned:
        later = f", or else {default!r} in time" if (default := config.labels.default_class) else ""
        files.tell(
            f"{rows - learned:,} rows were not learned; those without a label wait for one{later}."
        )
    totals = {name: answer[name] for name in ("labels_learned", "blocks", "accuracy")}
    result = {"readings": len(table), "rows": rows, "learned": learned}
    counts = ", ".join(f"{name} {count:,}" for name, count in classes.most_common(10))
    show(
        result | {"fields": history.fields, "classes": dict(classes)} | totals,
        f"Learned {learned:,} rows from {len(table):,} readings of {len(history.fields)} fields.\n"
        f"Classes in the file: {counts}{', …' * (len(classes) > 10)}.\n"
        f"The agent has now learned {totals['labels_learned']:,} labels in all.",
        as_json,
    )
