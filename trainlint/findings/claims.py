"""What a finding asserts, in a form that the probe can test. Each kind has one experiment."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from trainlint.facts.determinism import Determinism, Kernel
from trainlint.facts.effects import Effect
from trainlint.facts.masks import Fill
from trainlint.facts.timelines import Timeline
from trainlint.facts.tokens import Track
from trainlint.graph.values import Call, Value
from trainlint.program.flow import Use
from trainlint.program.operations import Operation
from trainlint.program.runs import Run


@dataclass(frozen=True)
class Unstable:
    """For some `operand`, the result or its gradient departs from the stable form."""

    result: Value
    operand: Value
    stable_form: str
    """An expression in `x` and `torch`, and in `y` where there is a target."""
    target: Value | None = None
    path: tuple[Value, ...] = ()
    """Where branches lie between the operand and the result, the steps that the claim is about."""


@dataclass(frozen=True)
class WrongLoss(Unstable):
    """Even on ordinary inputs, the loss departs from its correct form."""


@dataclass(frozen=True)
class Singular:
    """For some finite operands, the result or its gradient is not finite, in any precision."""

    result: Value
    operands: tuple[Value, ...]


@dataclass(frozen=True)
class LosesPrecision:
    """In half precision, the result or its gradient departs from what float64 gives."""

    result: Value
    operand: Value


@dataclass(frozen=True)
class Collides:
    """Distinct positions give equal results."""

    result: Value
    positions: Value


@dataclass(frozen=True)
class Stalls:
    """Repeated small updates never move the accumulator."""

    result: Value
    accumulator: Value


@dataclass(frozen=True)
class WrongGradient:
    """The loss gives `source` no gradient or, with a mask, gives one to its masked rows too."""

    result: Value
    source: Value
    mask: Value | None = None


@dataclass(frozen=True)
class Miscounts:
    """Labels that go to a loss which shifts by `shift` itself end up on the wrong token."""

    labels: Track
    inputs: Track | None
    shift: int


@dataclass(frozen=True)
class HidesTheAnswer:
    """The store that hides the prompt's labels also hides the first token of the answer."""

    labels: Track
    store: Value
    prompt: Value


@dataclass(frozen=True)
class TrainsOnPadding:
    """The labels still hold the padding of `padded`."""

    labels: Value
    padded: Value


@dataclass(frozen=True)
class LoopDeparts:
    """The loop's updates, modes or memory differ from the correct loop's."""

    timeline: Timeline
    effects: tuple[Effect, ...]
    """Those that must run for it to show."""
    aspect: Literal["gradients", "stale", "update", "average", "rate", "modes", "underflow", "graph"]
    kept: Value | None = None
    """The statement that keeps a graph, the load that starts in eval mode, or the block of autocast."""


@dataclass(frozen=True)
class Misbehaves:
    """One statement, run on a stand-in, does not do what it says."""

    statement: Value


@dataclass(frozen=True)
class DropsInEval:
    """In eval mode, the call still gives random results."""

    call: Call


@dataclass(frozen=True)
class Unregistered:
    """Once its constructor has run, the module does not know the layer in that container."""

    container: Value
    layer: Value


@dataclass(frozen=True)
class HalfStepFails:
    """After the cast, a step of the optimizer gives weights that are not finite."""

    optimizer: Call
    cast: Call


@dataclass(frozen=True)
class DataRepeats:
    """Workers, epochs or ranks get the same samples or the same random numbers."""

    source: Value
    across: Literal["sampler epochs", "worker epochs", "workers", "ranks", "iterable", "loader ranks"]
    reader: Value
    """The loader, the loop over it, or where the dataset reads the source."""
    seeds: tuple[Value, ...] = ()


@dataclass(frozen=True)
class OrderVaries:
    """The items come in another order in another process or on another disk, and reach `dependent` so."""

    source: Call
    dependent: Value


@dataclass(frozen=True)
class Overflows:
    """The fill's constant raises or turns infinite on its way along the path."""

    fill: Fill
    path: list[Use]


@dataclass(frozen=True)
class Misaligned:
    """The loss trains positions towards another token than the next."""

    loss: Operation


@dataclass(frozen=True)
class RunsDiffer:
    """Two starts of the script get different seeds, or a different order from the loader."""

    run: Run
    loader: Call | None
    draw: Call | None = None
    """Or different numbers from this draw."""


@dataclass(frozen=True)
class KernelDiffers:
    """Under the run's settings, a kernel gives different gradients for equal inputs."""

    run: Run
    kernel: Kernel
    asked: Determinism


@dataclass(frozen=True)
class StoresATensor:
    """Once its constructor has run, what the module stores here is none of its parameters."""

    store: Value
    parameter: Value


@dataclass(frozen=True)
class ComesUpEmpty:
    """After `first` has read the iterator, `second` gets nothing from it. They may be one expression."""

    iterator: Value
    first: Value
    second: Value


@dataclass(frozen=True)
class SnapshotMoves:
    """The step changes what was kept of the state."""

    timeline: Timeline
    state: Value
    step: Effect
    kept: Value
    """What holds the state where it is used."""


@dataclass(frozen=True)
class ParsesAsTrue:
    """Given the text `False`, the option is true."""

    declaration: Call
    flag: str


@dataclass(frozen=True)
class SplitsOverlap:
    """Some samples of the first dataset are in the second."""

    held_out: Value
    trained: Value


@dataclass(frozen=True)
class TransformStrays:
    """The transform that is stored for one half of a dataset reaches both halves, or neither."""

    store: Value


@dataclass(frozen=True)
class MissesTheHorizon:
    """The loop advances the scheduler far more or less often than its length says."""

    timeline: Timeline
    schedule: Effect
    scheduler: Value


@dataclass(frozen=True)
class ReplicasDrift:
    """After a step on this pass, the ranks hold different weights."""

    timeline: Timeline
    forward: Effect
    model: Value
    wrapper: Call


@dataclass(frozen=True)
class RanksPart:
    """Under this test, some ranks make the call and others do not."""

    call: Value
    test: Value
    others: tuple[Value, ...] = ()
    """The other collectives of the same code."""


@dataclass(frozen=True)
class ShowsInARun:
    """It takes real weights, data or ranks, so only this check of `trace` can settle it."""

    check: str


Claim = (
    Unstable
    | Singular
    | LosesPrecision
    | Collides
    | Stalls
    | Overflows
    | WrongGradient
    | Misaligned
    | Miscounts
    | RunsDiffer
    | KernelDiffers
    | DataRepeats
    | OrderVaries
    | LoopDeparts
    | Misbehaves
    | HidesTheAnswer
    | TrainsOnPadding
    | DropsInEval
    | Unregistered
    | HalfStepFails
    | StoresATensor
    | ComesUpEmpty
    | SnapshotMoves
    | ParsesAsTrue
    | SplitsOverlap
    | TransformStrays
    | MissesTheHorizon
    | ReplicasDrift
    | RanksPart
    | ShowsInARun
)
