"""What an experiment wants of an excerpt."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from trainlint.api import Scope, Topic, Value

SCENE, LIBRARY = "__scene__", "__library__"
"""Until the excerpt is finished, these set what the probe provides apart from every name of the user's."""
OBJECTS = (
    "model",
    "module",
    "optimizer",
    "scheduler",
    "scaler",
    "history",
    "seeder",
    "listing",
    "encoded",
    "padded",
    "state",
    "wrap",
)
"""The members of a scene that the user's code can change."""
ACTIONS = ("watch", "keep", "seeder", "backward", "clip_grad_norm_", "clip_grad_value_", "collective")
"""A statement that calls one of these is always kept."""


@dataclass
class Plan:
    scene: str
    """The call that builds the worker's scene."""
    watched: Mapping[str, Value]
    """Expressions that must run, by the name under which the scene is shown their values."""
    replaced: Mapping[Value, str] = field(default_factory=dict)
    """Code for expressions of the user's, where `scene.x` is a stand-in and `{}` is the expression itself."""
    stand_in: Callable[[Value], str | None] = lambda _: None
    """The same for any other expression."""
    library: Mapping[str, str] = field(default_factory=dict)
    """Code for the library names that may run, beyond plain Python."""
    builds_layers: bool = False
    """Whether the constructors of `torch.nn`, and of tensors, may run too."""
    also: Sequence[Value] = ()
    """Further values whose functions are copied, with the calls that lead there."""
    before: Sequence[Scope] = ()
    """Bodies to run first, though nothing in the excerpt calls them."""
    topic: Topic | None = None
    """A long helper is copied only if it leads to these."""
    cures: Topic | None = None
    """Where these are fewer than the topic, the calls that could set the fault right."""
    follows_data: bool = False
    """Whether it matters what goes into a function that is not run, as its result is traced back to that."""
    assumptions: Sequence[str] = ()
    doubts: Mapping[str, str] = field(default_factory=dict)
    """For a verdict that the stand-ins cannot bear out, the reason."""
    has_unseen_readers: bool = False
    """Whether code that is not run may need what a fix changes. Then the fix is never said to hold."""
