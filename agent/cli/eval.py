"""`redpso eval`: test-then-train on a file or a named stream."""

import json
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from redpso.agent.cli import files
from redpso.agent.cli.options import AsJson
from redpso.agent.errors import UserError
lazy from redpso.agent.cli.evaluating import print_results, results_as_json, stream_of
lazy from redpso.model.evaluation.entrants import LEARNERS
lazy from redpso.model.evaluation.named import named_stream, stream_names
lazy from redpso.model.evaluation.plot import plot_accuracy
lazy from redpso.model.evaluation.prequential import Evaluation, Run
lazy from redpso.model.evaluation.strategies import STRATEGIES
lazy from redpso.model.evaluation.stream import Stream
lazy from redpso.model.learner import warm_up
lazy from redpso.model.variants import DEFAULT_VARIANT, VARIANTS

COMPARED = ("arf", "srp", "no-change", "majority")


def evaluate(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="CSV, TSV, JSON Lines or ARFF, plain or gzipped. Or a generator (sea-abrupt, "
            "sea-gradual, sea-recurring, hyperplane, random-tree, led), or a data set of river's.",
        ),
    ],
    variant: Annotated[
        list[str] | None,
        typer.Option(
            help="A variant, or all, arf, srp, no-change or majority. Repeat it to compare them."
        ),
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Add river's ARF and SRP, and both baselines.")
    ] = False,
    mode: Annotated[str, typer.Option(help="red-pso, or red2 to work less hard.")] = "red-pso",
    delay: files.Delay = 0,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Seeds every random choice.")] = 1,
    budget: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Label only this share of the rows.")
    ] = None,
    strategy: Annotated[
        list[str] | None,
        typer.Option(help="How to spend the budget: agent (default), random, every-nth or all."),
    ] = None,
    rows: Annotated[
        int | None, typer.Option(min=1, help="Stop after so many rows. A generator makes 100,000.")
    ] = None,
    label: files.Label = None,
    exact_labels: files.ExactLabels = None,
    source_column: files.SourceColumn = None,
    ignore: files.Ignore = None,
    keep: files.Keep = None,
    decimal: files.Decimal = None,
    encoding: files.Encoding = "utf-8",
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="OUT", help="Write each row's predicted label on a line of its own."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Draw accuracy over time: .png, .svg, .pdf.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Predict each row of a file before learning it, and score the result."""
    wanted = [*(variant or [DEFAULT_VARIANT]), *(COMPARED if compare else ())]
    learners = _chosen("--variant", wanted, LEARNERS, everything=VARIANTS)
    strategies = _chosen("--strategy", strategy or ["agent"], STRATEGIES, everything=STRATEGIES)
    if mode not in ("auto", "red-pso", "red2"):
        raise UserError(f"--mode is {mode!r}; choose red-pso or red2")
    if budget is None and strategy:
        raise UserError("--strategy says how to spend a budget; give --budget too, such as 0.1")
    if budget is not None and not 0 < budget <= 1:
        raise UserError(f"--budget is {budget:g}; give a share above 0 and up to 1, such as 0.1")
    if predictions and len(learners) * len(strategies) > 1:
        raise UserError("--predictions is for one learner and one strategy at a time")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError(f"--plot is {plot}; end its name with .png, .svg or .pdf")
    for out in filter(None, (predictions, plot)):
        _check_output(out, Path(file))

    notes: list[str] = []
    if Path(file).exists():
        table = files.read_file(
            Path(file),
            label=label,
            exact_labels=exact_labels,
            source=source_column,
            ignore=ignore,
            keep=keep,
            decimal=decimal,
            encoding=encoding,
        )
        files.check_classes(table.labels.name, table.labels.categories or ())
        stream, notes = stream_of(Path(file).name, table, rows), table.notes
        del table
    elif label or source_column or ignore or keep:
        raise UserError(f"there is no file {file}, and only a file has columns to choose")
    else:
        stream = _named(file, rows, seed)
    if not (stream.labels[delay:] >= 0).any():
        raise UserError(f"--delay {delay} leaves no labelled row to score among {len(stream):,}")
    files.tell(*notes)

    evaluation, runs = Evaluation(stream, delay), []
    with files.progress_bars() as bars:
        if not set(learners).isdisjoint(VARIANTS):
            loading = bars.add_task(files.LOADING, total=None)
            warm_up()
            bars.remove_task(loading)
        for learner in learners:
            for way in strategies:
                bar = bars.add_task(learner, total=len(stream))
                run = evaluation.run(
                    learner,
                    seed=seed,
                    mode="red2" if mode == "red2" else "red-pso",
                    budget=budget,
                    strategy=way,
                    advance=partial(bars.advance, bar),
                )
                runs.append(run)
    if predictions:
        _write(predictions, lambda: _write_predictions(runs[0], stream, predictions))
    if plot:
        _write(plot, lambda: plot_accuracy(runs, stream.name, plot))
    if as_json:
        print(json.dumps(results_as_json(evaluation, runs, seed, budget)))
    else:
        print_results(evaluation, runs, budget)


def _chosen(
    option: str, given: list[str], known: Collection[str], everything: Collection[str]
) -> list[str]:
    names = [name.strip().lower() for text in given for name in text.split(",")]
    for name in names:
        if name != "all" and name not in known:
            raise UserError(f"{option} is {name!r}; choose from {', '.join(known)} or all")
    expanded = (everything if name == "all" else [name] for name in names)
    return list(dict.fromkeys(name for group in expanded for name in group))


def _named(name: str, rows: int | None, seed: int) -> Stream:
    if Path(name).suffix or "/" in name:
        raise UserError(f"there is no file {name}")
    try:
        stream = named_stream(name, rows, seed)
    except OSError as error:
        raise UserError(f"river cannot download {name}: {error}") from None
    if stream is None:
        raise UserError(f"{name} is neither a file nor one of {', '.join(stream_names())}")
    return stream


def _check_output(out: Path, source: Path) -> None:
    if out.is_dir() or not out.parent.is_dir():
        raise UserError(f"cannot write {out}: give a file's name in a folder that exists")
    if out.exists() and source.exists() and out.samefile(source):
        raise UserError(f"{out} is the file being read; write to another")


def _write(path: Path, write: Callable[[], None]) -> None:
    try:
        write()
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def _write_predictions(run: Run, stream: Stream, path: Path) -> None:
    lines = [" ".join(name.splitlines()) + "\n" for name in (*stream.classes, "")]
    with path.open("w", encoding="utf-8") as file:
        file.writelines(lines[answer] for answer in run.answers.tolist())
