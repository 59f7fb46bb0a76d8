"""Whether a model holds anything that acts differently in train and eval mode."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from trainlint.facts.dtypes import kind
from trainlint.graph.definitions import Function, Import, Part
from trainlint.graph.values import Call, Value
from trainlint.index.uses import PARAMETER
from trainlint.library import layers, packages
from trainlint.program.calls import expanded, follow
from trainlint.program.classes import library_bases, method_of
from trainlint.program.constants import constant
from trainlint.program.imports import named
from trainlint.program.instances import Instance, annotated, candidates, contents, objects
from trainlint.program.origins import called
from trainlint.program.reach import Reach, Topic, reach_of
from trainlint.program.walks import Walk

_MODAL = Topic(layers.DROPOUTS | layers.RECURRENT | layers.ALWAYS_MODAL | {"MultiheadAttention"}, layers.ALWAYS_MODAL)


def mode_matters(model: Value) -> bool | None:
    """Whether it holds dropout or batch normalisation. `None` where that cannot be seen."""
    found = {_is_modal(each, 0) for each in objects(model)}
    return True if True in found else None if None in found else False


def _is_modal(built: Value, depth: int) -> bool | None:
    owners = candidates(built) or annotated(built)
    name = called(built) or ""
    if depth > 6 or not (owners or name.startswith("torch.nn.")):
        return True if name.partition(".")[0] in packages.LAYERS_OF_ANY_KIND else None
    found = {_builds_modal_layers(each) for each in owners} or {_is_modal_layer(built)}
    given = (item for each in built.inputs[1:] for item in (*contents(each), each)) if isinstance(built, Call) else ()
    parts = [part for each in given for part in objects(each) if isinstance(part, Call) and kind(part) != "python"]
    found |= {_is_modal(part, depth + 1) for part in parts if candidates(part) or _is_a_library_model(part)}
    return True if True in found else None if None in found else False


def _is_a_library_model(call: Call) -> bool:
    name = called(call) or ""
    return name.startswith("torch.nn.") or name.partition(".")[0] in packages.LAYERS_OF_ANY_KIND


def _builds_modal_layers(owner: Instance) -> bool | None:
    reach, constructor = reach_of(owner.of), method_of(owner.of, "__init__")
    if any(_reads_the_mode(part) for part in reach.parts):
        return True
    scope = (follow(owner.value) if isinstance(owner.value, Call) else None) or (constructor and constructor.scope)
    if scope and constructor in reach.leading_to(_MODAL):
        walk = Walk([scope], _MODAL, reach=reach)
        if any(map(_is_modal_layer, walk.calls())) or any(_passing_layers(reach)):
            return True
        if walk.may_hide(*_MODAL.names):
            return None
    foreign = (
        named(part.module, site.path)
        for part in reach.parts
        for sites in part.piece.uses.calls.values()
        for site in sites
        if site.path[:1] not in ("", ".")
    )
    outside = {each.dotted.partition(".")[0] for each in foreign if isinstance(each, Import)} - sys.stdlib_module_names
    is_given_parts = not isinstance(owner.value, Call) and constructor is not None and _stores_a_parameter(constructor)
    bases = {each.partition(".")[0] for each in library_bases(owner.of)}
    return None if (outside | bases) - {"torch", "numpy", "einops", "abc"} or is_given_parts else False


def _reads_the_mode(part: Part) -> bool:
    return "self.training" in part.piece.uses.reads


def _passing_layers(reach: Reach) -> Iterator[Part]:
    """The parts that name a normalisation without building it, as in `norm=nn.BatchNorm2d`, in a constructor."""
    for part in reach.parts:
        is_passed = any(path.rpartition(".")[2] in layers.ALWAYS_MODAL for path in part.piece.uses.reads)
        if is_passed and "isinstance" not in part.piece.uses.calls:
            yield part


def _stores_a_parameter(constructor: Function) -> bool:
    sources = constructor.piece.uses.sources
    return any(name[0] == "." and (word, PARAMETER) in sources for name, word in sources)


def _is_modal_layer(call: Value) -> bool:
    if not isinstance(call, Call):
        return False
    name, given = (called(call) or "").rpartition(".")[2], expanded(call)
    if name in layers.RECURRENT or name == "MultiheadAttention":
        depth = given.argument(2, "num_layers") if name in layers.RECURRENT else given
        rate = given.argument(5 if name in layers.RECURRENT else 2, "dropout")
        return rate is not None and constant(rate) != 0 and depth is not None and constant(depth) != 1
    return name in layers.ALWAYS_MODAL or (name in layers.DROPOUTS and constant(given.argument(0, "p")) != 0)
