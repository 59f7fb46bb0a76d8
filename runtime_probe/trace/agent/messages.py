"""The JSON that agents leave for trainlint in a folder."""

from __future__ import annotations

from typing import Literal, TypedDict

Frame = tuple[str, int, int | None, int, int | None]
"""Path, row, column, end row, end column. Columns count bytes from 0; Python 3.10 has none."""
Stack = list[Frame]
"""Innermost first, without torch's own frames."""

# Besides torch's operators, these stand for the other ways in which a value comes about.
OUTSIDE = "outside"
PART = "part"
PATCH = "patch"
BATCH = "batch"
RECEIVED = "received"
UPDATE = "optimizer.step"

STILL_SECONDS = 10
"""For so long a rank must run no operator, before it tells where it stands."""
COMPARED_PASSES = 8

Unseen = Literal["captured", "compiled", "subclass"]


class Operand(TypedDict):
    dtype: str
    shape: list[int]
    low: float
    high: float


class Where(TypedDict):
    operator: str
    stack: Stack
    node: str | None
    """The autograd node, in a backward pass."""


class Moment(Where):
    """One execution of an operator."""

    module: str | None
    step: int
    operands: list[Operand]
    numbers: list[float]
    result: Operand
    note: str | None
    """For a batch, the field."""


class Failure(TypedDict):
    """A non-finite value that did harm."""

    reached: str
    step: int
    source: Moment
    deliberate: bool
    """The source wrote an infinity on purpose, as a mask does."""
    turned_nan: Moment | None
    too_large: Moment | None
    """Where an operand of the source left the range of the source's result."""
    from_constant: bool


class Site(Where):
    """All executions of one operator at one place in one pair of dtypes."""

    input_dtype: str | None
    dtype: str | None
    input_range: list[float]
    range: list[float]
    non_finite: int | None
    """The first step in which it made a non-finite value from finite ones, or its constant overflowed later."""
    harmed: int | None
    """The first step in which such a value reached the loss or a gradient."""
    error: str | None


class Alignment(TypedDict):
    stack: Stack
    step: int
    ahead: int
    """How far the targets lie ahead of the inputs: 1 is right."""
    positions: int
    peeks: Stack | None
    """Where a position sees the token that it predicts."""


class Loader(TypedDict):
    """One whose workers gave the same batches."""

    stack: Stack
    step: int
    workers: int
    iterable: bool
    dataset_file: str | None


class Feed(TypedDict):
    """Digests of the model's weights at the start, and of its inputs in each of the first passes."""

    stack: Stack
    weights: int | None
    inputs: list[int]


class CheckEvent(TypedDict):
    stack: Stack
    step: int
    message: str
    parameters: list[str]


class Replica(TypedDict):
    """Digests of one optimizer's weights."""

    stack: Stack
    start: int | None
    digests: list[tuple[int, int | None]]
    """After some of its steps."""


ActionKind = Literal["backward", "clip", "step", "schedule", "drop in eval"]


class Action(TypedDict):
    kind: ActionKind
    stack: Stack
    step: int
    has_gradients: bool
    """Whether a step, or a backward pass as it began, found any that were not zero."""


class ForTheHost(TypedDict, total=False):
    """What only trainlint can judge, as it sees every rank and the findings."""

    actions: list[Action]
    replicas: list[Replica]
    peaks: list[tuple[str, float]]
    """The layers that come closest to the limit of fp16."""


class Checked(ForTheHost):
    not_checked: str | None
    events: list[CheckEvent]


class Standstill(TypedDict):
    """A rank that has run no operator for a while."""

    rank: int
    stack: Stack
    collectives: int
    last: str
    communicates: bool


class Snapshot(TypedDict):
    """What one process has seen so far."""

    pid: int
    started: float
    rank: int
    steps: int
    passes: int
    uncounted: int
    """At its end under `--steps`, the gradients that no step accounts for."""
    training_threads: int
    accelerators: list[str]
    files: list[str]
    sites: list[Site]
    failure: Failure | None
    forgiven: int
    alignments: list[Alignment]
    loaders: list[Loader]
    feed: Feed
    has_compared_workers: bool
    has_collectives: bool
    cells: dict[str, str]
    """The source of each notebook cell, by the name under which the kernel compiled it."""
    checks: dict[str, Checked]
    unseen: list[Unseen]


class Line(TypedDict):
    """A value in the journal. Its offset in the file is its name."""

    where: int
    """The offset of a `Where`."""
    module: str | None
    step: int
    digest: int | None
    arguments: int
    random: bool
    operands: list[int]
    weights: list[int]
    """Those of the operands that are parameters."""
