"""Whether labels were shifted before they reached a loss: on their way, in the dataset, or where the data was saved."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from trainlint.facts.batches import sample_field
from trainlint.facts.labels import handover
from trainlint.facts.tokens import slices_ahead, track
from trainlint.graph.definitions import Module, is_test_file, scopes_of
from trainlint.graph.memory import remembered
from trainlint.graph.values import Call, Operator, Value
from trainlint.library import names
from trainlint.library import operations as known
from trainlint.program.calls import targets
from trainlint.program.constants import constant
from trainlint.program.naming import is_named
from trainlint.program.operations import operation_at
from trainlint.program.origins import origin
from trainlint.program.references import parts_mentioning

MAX_STEPS = 300


def were_shifted(labels: Value) -> bool | None:
    """`None` where they come from somewhere that cannot be seen."""
    is_seen = False
    for value in _behind(labels):
        if slices_ahead(value) or (isinstance(value, Call) and not targets(value) and is_named(value, names.SHIFTS)):
            return True
        key = constant(value.operands[1]) if isinstance(value, Operator) and value.name == "getitem" else None
        if key == "labels" and origin(value) is value:
            shifts = _saved_shifts(value.scope.module)
            if shifts != {0}:
                return True if shifts else None
            is_seen = True
        is_seen |= sample_field(value) is not None and _is_made_by_the_dataset(value)
    return False if is_seen else None


def _behind(labels: Value) -> Iterator[Value]:
    """Through helpers, and from a batch into the dataset. Sizes and indices are left out."""
    found = [labels]
    seen = set(found)
    for value in islice(found, MAX_STEPS):
        yield value
        step = operation_at(value)
        if step and (step.row.dtype == "python" or step.name in known.CONSTRUCTORS):
            continue
        inputs = [step.input] if step and step.name == "getitem" else value.inputs
        parts = [field] if (field := sample_field(value)) else [origin(value)] if origin(value) is not value else inputs
        found += [each for each in dict.fromkeys(parts) if each not in seen]
        seen.update(parts)


def _is_made_by_the_dataset(field: Value) -> bool:
    """From the same tokens as another field of the sample, rather than read as it was saved."""
    made = sample_field(field)
    samples = [origin(each) for each in made.scope.returns] if made else []
    others = [item for sample in samples for item in sample.inputs if item is not made]
    roots = {track(each).root for each in others}
    return made is not None and any(value in roots for value in _behind(made))


@remembered
def _saved_shifts(near: Module) -> set[int | None]:
    """How far the labels lie ahead of the inputs, wherever the project puts both into a sample."""
    paths = set(near.project.paths_mentioning("input_ids", near)) & set(near.project.paths_mentioning("labels", near))
    modules = (
        (near.project.module(path) for path in sorted(paths) if not is_test_file(path)) if len(paths) <= 40 else ()
    )
    parts = [part for module in modules if module for part in parts_mentioning(module, frozenset(["labels"]))]
    values = (
        value
        for scope in scopes_of(part for part in parts if "input_ids" in part.piece.uses.words)
        for value in scope.values
    )
    samples = (given for value in values if not isinstance(value, Call) and (given := handover(value)))
    found: set[int | None] = set()
    for given in samples:
        aligned = given.alignment()
        found.update([aligned.shift] if aligned else [1] if any(map(slices_ahead, _behind(given.labels))) else ())
    return found
