"""Prepares an autograd graph for a watched backward pass."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import torch

from .exactness import NODES, keep_node_exact
from .watcher import Watcher


def prepare(roots: Iterable[Any], watcher: Watcher) -> tuple[list[torch.Tensor], int]:
    """Returns the tensors that will receive gradients, and the number of the oldest node."""
    waiting: list[Any] = [root.grad_fn for root in roots if getattr(root, "grad_fn", None)]
    seen, leaves, oldest = set(waiting), [], sys.maxsize
    while waiting:
        node = waiting.pop()
        oldest = min(oldest, node._sequence_nr())
        kind = type(node).__name__
        if kind == "AccumulateGrad":
            leaves.append(node.variable)
        elif kind in NODES:
            keep_node_exact(node, watcher)
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                waiting.append(following)
    return leaves, oldest
