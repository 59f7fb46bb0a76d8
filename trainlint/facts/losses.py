"""What a loss is given, and what becomes of it."""

from __future__ import annotations

from collections.abc import Iterator

from trainlint.facts.algebra import plain, terms
from trainlint.graph.values import Call, Value
from trainlint.program.constants import constant
from trainlint.program.instances import objects
from trainlint.program.operations import Operation, operation, operation_at
from trainlint.program.origins import called, origin, present


def activation_of(value: Value, *names: str) -> Operation | None:
    """The activation that the value comes out of on every path."""
    found = [operation(plain(option), *names) for option in present(plain(value))]
    return found[0] if found and all(found) else None


def is_raw_output(value: Value) -> bool:
    """Whether the value comes straight out of a linear layer."""
    source = plain(value)
    if operation(source, "linear"):
        return True
    layers = objects(source.function) if isinstance(source, Call) and not operation_at(source) else []
    last = [
        origin(each.arguments[-1])
        if isinstance(each, Call) and called(each) == "torch.nn.Sequential" and each.arguments and not each.unpacked
        else each
        for each in layers
    ]
    return bool(last) and all(called(each) == "torch.nn.Linear" for each in last)


def is_reduced(loss: Operation) -> bool:
    """Whether the loss certainly is one number."""
    legacy = "reduce" in loss.operands or not loss.complete
    return not legacy and (
        "reduction" not in loss.operands or constant(loss["reduction"]) in ("mean", "sum", "batchmean")
    )


def loss_terms(total: Value, depth: int = 0) -> Iterator[Value]:
    """The summands of a loss, less their weights."""
    for _, term in terms(total) if depth < 6 else ():
        scaled = operation(term, "mul", "div", "mean", "sum")
        weighted = (
            [each for each in (scaled.input, scaled.get("other")) if each and not _is_weight(each)] if scaled else []
        )
        if scaled and (len(weighted) == 1 or scaled.name == "div"):
            yield from loss_terms(scaled.input if scaled.name == "div" else weighted[0], depth + 1)
        elif len(options := present(term)) > 1:
            yield from (each for option in options for each in loss_terms(option, depth + 1))
        else:
            yield term


def _is_weight(value: Value) -> bool:
    source = origin(value)
    return not isinstance(source, Call) and (operation_at(source) is None or isinstance(constant(source), int | float))
