"""Prepares an autograd graph for a watched backward pass."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from .exactness import NODES, keep_node_exact
from .watcher import Watcher


def prepare(roots: Iterable[torch.Tensor], watcher: Watcher) -> list[torch.Tensor]:
    """Returns the tensors that will receive gradients."""
    waiting: list[Any] = [root.grad_fn for root in roots if root.grad_fn]
    seen, leaves = set(waiting), []
    while waiting:
        node = waiting.pop()
        kind = type(node).__name__
        if kind == "AccumulateGrad":
            leaves.append(node.variable)
        elif kind in NODES:
            keep_node_exact(node, watcher)
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                waiting.append(following)
    return leaves
