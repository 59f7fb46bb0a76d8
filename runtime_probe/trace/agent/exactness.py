"""Under any dispatch mode torch computes a few operators by other formulas, which round differently.

These run with the watcher off the stack, and are recorded as one operation each.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode, _pop_mode, _push_mode

from .operators import flattened
from .shield import Function, observed
from .watcher import Watcher

NODES = {"ProdBackward0", "ProdBackward1", "CumprodBackward0", "MaskedFillBackward1"}
COMPOSITES = ("linalg_svdvals.default", "linalg_eigvalsh.default", "embedding_bag.default", "embedding_bag.padding_idx")


def keep_node_exact(node: Any) -> None:
    if "trainlint" in node.metadata:  # A graph that was retained.
        return
    node.metadata["trainlint"] = True
    left: list[Any] = []

    def leave(_: Any) -> None:
        if isinstance(_get_current_dispatch_mode(), Watcher):
            left.append(_pop_mode())

    def come_back(results: Any, gradients: Any) -> None:
        if left:
            _record(left[-1], None, gradients, results)
            _push_mode(left.pop())

    node.register_prehook(leave)
    node.register_hook(come_back)


def keep_composites_exact(on_fault: Callable[[Exception], None]) -> object:
    """For as long as the returned library is kept."""
    library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    for name in COMPOSITES:
        packet, overload = name.split(".")
        operator = getattr(getattr(torch.ops.aten, packet), overload)
        formula = partial(operator._op_dk, torch._C.DispatchKey.CompositeImplicitAutograd)
        for key in ("AutogradCPU", "AutogradCUDA"):
            library.impl(operator, observed(formula, partial(_as_a_whole, packet), on_fault), key)
    return library


def _as_a_whole(name: str, proceed: Function, *args: Any, **kwargs: Any) -> Any:
    watcher = _get_current_dispatch_mode()
    if not isinstance(watcher, Watcher):
        return proceed(*args, **kwargs)
    with watcher.switched(on=False):
        results = proceed(*args, **kwargs)
    _record(watcher, name, args, [results])
    return results


def _record(watcher: Watcher, name: str | None, operands: Iterable[Any], results: Iterable[Any]) -> None:
    try:
        if watcher.is_awake and watcher.can_measure():
            with watcher.own_work():
                place = watcher.places.of_operator()
                watcher.places.module_calls = []
                operation = watcher.tape.begin(name or str(place.node), place, operands)
                for result in filter(watcher.tape.follows, flattened(results)):
                    watcher.tape.write(operation, result)
    except Exception as error:
        watcher.seen.give_up(error)
