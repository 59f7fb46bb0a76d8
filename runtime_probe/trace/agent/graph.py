"""Walks an autograd graph before its backward pass."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import torch


def nodes(roots: Iterable[Any]) -> Iterator[Any]:
    return nodes_from([root.grad_fn for root in roots if getattr(root, "grad_fn", None)])


def nodes_from(waiting: list[Any]) -> Iterator[Any]:
    seen = set(waiting)
    while waiting:
        node = waiting.pop()
        yield node
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                waiting.append(following)


def leaves(roots: Iterable[Any]) -> list[torch.Tensor]:
    """The tensors that can receive gradients."""
    return [node.variable for node in nodes(roots) if type(node).__name__ == "AccumulateGrad"]


def first_uses(roots: Iterable[Any]) -> dict[int, int]:
    """For the id of each leaf, the number of the earliest node that reads it."""
    found: dict[Any, int] = {}
    for node in nodes(roots):
        for following, _ in node.next_functions:
            if type(following).__name__ == "AccumulateGrad":
                found[following] = min(node._sequence_nr(), found.get(following, sys.maxsize))
    return {id(node.variable): number for node, number in found.items()}


def is_nested() -> bool:
    """Whether this pass is a part of another: in a reentrant checkpoint, or in one `torch.func.grad` inside another."""
    if torch._C._current_autograd_node() is not None:
        return True
    functorch: Any = torch._C._functorch
    transforms = functorch.get_interpreter_stack() or []
    return sum(each.key() == functorch.TransformType.Grad for each in transforms) > 1
