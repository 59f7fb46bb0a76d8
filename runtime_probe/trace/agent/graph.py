"""Prepares an autograd graph for a watched backward pass."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode, _pop_mode, _push_mode

from .watcher import Watcher

MODE_SENSITIVE = {"ProdBackward0", "ProdBackward1", "CumprodBackward0"}
"""Under any dispatch mode, torch differentiates these by other formulas, which round differently."""


def prepare(roots: Iterable[torch.Tensor], watcher: Watcher) -> list[torch.Tensor]:
    """Returns the tensors that will receive gradients."""
    waiting: list[Any] = [root.grad_fn for root in roots if root.grad_fn]
    seen, leaves = set(waiting), []
    while waiting:
        node = waiting.pop()
        kind = type(node).__name__
        if kind == "AccumulateGrad":
            leaves.append(node.variable)
        elif kind in MODE_SENSITIVE and "trainlint" not in node.metadata:
            _watch_as_a_whole(node, watcher)
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                waiting.append(following)
    return leaves


def _watch_as_a_whole(node: Any, watcher: Watcher) -> None:
    node.metadata["trainlint"] = True
    left: list[Any] = []

    def leave(_: Any) -> None:
        if _get_current_dispatch_mode() is watcher:
            left.append(_pop_mode())

    def come_back(results: Any, gradients: Any) -> None:
        if not left:
            return
        with watcher.own_work():
            place = watcher.places.of_operator()
            operation = watcher.tape.begin(str(place.node), place, gradients)
            for result in filter(watcher.tape.follows, results):
                watcher.tape.write(operation, result)
        _push_mode(left.pop())

    node.register_prehook(leave)
    node.register_hook(come_back)
