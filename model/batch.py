"""The steps that the kernels work on next, as arrays that are reused from run to run."""

import struct
from typing import NamedTuple

import numpy as np

from redpso.model.arrays import Doubles, Floats, Records
from redpso.model.variants import LAYERS

# A step's role. The first two predict and the others learn.
ASK = 0
ASK_UNSEEN = 1  # Stands in for the prediction of a row that came without a ticket.
TEACH = 2
TEACH_RANGE = 3  # One of a long run of one class.
ECHO = 4  # A remembered row, taught again to balance such a run.

# The hybrid's members, as rows of `Batch.opinions`.
MEMBERS = (
    *("trees", "recent_trees", "plain_tree", "discriminant"),
    *("neighbours", "network", "linear"),
)
TREES, PLAIN_TREE, DISCRIMINANT, NEIGHBOURS, NETWORK, LINEAR = 0, 2, 3, 4, 5, 6
VOTERS = len(MEMBERS)

_HEAD = [
    ("role", "<i4"),
    ("label", "<i4"),
    ("source", "<u4"),  # A hash of its name.
    ("origin", "<i4"),  # The step whose ticket this one uses: itself, if it brought one.
    ("remembered", "<i4"),  # How many rows the memory held before this step.
    ("repeats", "<u2"),  # Whether the step before predicted this very row.
    ("cells", "<u2"),  # How many of its values are present.
]
_TICKET = [
    ("sequence", "<u4"),  # The row's number within its source.
    ("confidence", "<u2"),  # In the answer, before calibration, out of 65,535.
    ("maker", "u1"),  # Tells a usable ticket from a blank or foreign one.
    ("context", "u1"),
    ("answer", "u1"),
    ("newest_label", "u1"),
    ("jump", "u1"),  # How far the row is from the one with that label.
    ("overruled", "u1"),  # In favour of a dormant class.
    ("votes", "u1", (VOTERS, 4)),  # Each member's two likeliest classes, and how likely.
]
STEP = np.dtype(_HEAD + _TICKET)
TICKET_START = np.dtype(_HEAD).itemsize
TICKET_BYTES = STEP.itemsize - TICKET_START
# The same bytes, with the ticket in one piece.
STUB = np.dtype([*_HEAD, ("ticket", f"V{TICKET_BYTES}")])
pack_step = struct.Struct(f"<iiIi8x{TICKET_BYTES}s").pack
unpack_answer = struct.Struct(f"<22xH{TICKET_BYTES}s").unpack_from  # Its cells and ticket.

STEPS_MAX = 2_048
CELLS_MAX = 2**18  # Of steps times columns, so that a batch stays in the processor's cache.


class Batch(NamedTuple):
    steps: Records  # STEP[steps]
    raw: Doubles  # [steps, columns]
    rows: Floats  # [steps, columns]; NaN is missing
    scaled: Floats  # [steps, columns]; 0 is missing
    votes: Floats  # [layers, steps, 2, classes]: by all that a leaf has seen, and by its latest
    opinions: Floats  # [members, steps, classes]
    probabilities: Doubles  # [predictions, classes]


def new_batch(columns: int, classes: int) -> Batch:
    steps = min(STEPS_MAX, CELLS_MAX // max(columns, 4 * classes, 1))
    return Batch(
        np.zeros(steps, STEP),
        np.empty((steps, columns)),
        np.empty((steps, columns), np.float32),
        np.empty((steps, columns), np.float32),
        np.empty((LAYERS, steps, 2, classes), np.float32),
        np.empty((VOTERS, steps, classes), np.float32),
        np.empty((steps, classes)),
    )
