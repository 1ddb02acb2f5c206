"""Between `redpso eval` and the model: a file's table goes in, and results come out."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table as TextTable
from rich.text import Text

from redpso.agent.text import printable
from redpso.model.evaluation.prequential import Evaluation, Run
from redpso.model.evaluation.stream import NONE, Codes, Stream
from redpso.sensors.files import Column, Table

RECALLS_SHOWN = 40


def stream_of(name: str, table: Table, rows: int | None = None) -> Stream:
    def codes(column: Column) -> Codes:
        return np.nan_to_num(column.numbers[:rows], nan=NONE).astype(np.int32)

    return Stream(
        name=name,
        features=[column.name for column in table.features],
        values=np.column_stack([column.numbers[:rows] for column in table.features]),
        labels=codes(table.labels),
        classes=[str(label) for label in table.labels.categories or ()],
        categories={
            at: [str(category) for category in column.categories]
            for at, column in enumerate(table.features)
            if column.categories is not None
        },
        sources=None if table.sources is None else codes(table.sources),
    )


def results_as_json(
    evaluation: Evaluation, runs: Sequence[Run], seed: int, budget: float | None
) -> dict[str, Any]:
    """Return one flat object for one run, and a list under `results` for several."""
    stream = evaluation.stream
    shared = {
        "stream": stream.name,
        "rows": len(stream),
        "scored": len(evaluation.scored_rows),
        "features": stream.features,
        "delay": evaluation.delay,
        "seed": seed,
        "budget": budget,
    }
    results = [
        {
            "variant": run.learner,
            "strategy": run.strategy,
            **asdict(run.scores),
            "labels_used": run.labels_used,
            "rows_per_s": run.rows_per_s,
        }
        for run in runs
    ]
    return shared | (results[0] if len(results) == 1 else {"results": results})


def print_results(evaluation: Evaluation, runs: Sequence[Run], budget: float | None) -> None:
    stream, delay = evaluation.stream, evaluation.delay
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(
        f"{printable(stream.name)}: {len(stream):,} rows, {len(stream.features):,} features, "
        f"labels {f'{delay:,} rows late' if delay else 'at once'}, "
        f"{len(evaluation.scored_rows):,} rows scored\n",
        soft_wrap=True,
    )
    lines = {
        "Accuracy": [f"{run.scores.accuracy:.2%}" for run in runs],
        "Balanced accuracy": [f"{run.scores.balanced_accuracy:.2%}" for run in runs],
        "Kappa": [f"{run.scores.kappa:.3f}" for run in runs],
        "Kappa-M": [f"{run.scores.kappa_m:.3f}" for run in runs],
        "Kappa-T": [f"{run.scores.kappa_t:.3f}" for run in runs],
        "Calibration error": [
            "" if (error := run.scores.calibration_error) is None else f"{error:.3f}"
            for run in runs
        ],
        **({"Labels used": [f"{run.labels_used:,}" for run in runs]} if budget else {}),
        "Rows/s": [f"{run.rows_per_s:,.0f}" for run in runs],
    }
    classes = sorted(runs[0].scores.recall, key=lambda name: (name.isdigit() and len(name), name))
    for name in classes[:RECALLS_SHOWN]:
        lines[f"Recall of {printable(name)}"] = [f"{run.scores.recall[name]:.2%}" for run in runs]
    table = TextTable("", box=None, pad_edge=False)
    for run in runs:
        table.add_column(run.name, justify="right")
    for title, cells in lines.items():
        table.add_row(Text(title), *cells)
    console.width = max(console.width, 40 + sum(max(len(run.name), 10) + 2 for run in runs))
    console.print(table)
    if len(classes) > RECALLS_SHOWN:
        console.print(f"--json has the recall of all {len(classes)} classes.")
