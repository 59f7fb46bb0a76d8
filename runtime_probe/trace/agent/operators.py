"""What the agent needs to know about each of torch's operators, read from its schema."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

import torch

ALIASES = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "record_stream"}
OVERWRITES = {"copy", "fill", "zero", "normal", "uniform", "bernoulli", "random", "exponential"}
SCRATCH_ARGUMENTS = {
    *("logsumexp", "philox_seed", "philox_offset", "rng_state", "unused", "cum_seq_q", "cum_seq_k"),
    *("reserve", "reserveSpace", "workspace"),
}
"""Kernels leave these partly uninitialised, so their contents mean nothing."""
LOSSES = {
    *("nll_loss_forward", "nll_loss2d_forward", "mse_loss", "smooth_l1_loss", "huber_loss"),
    *("binary_cross_entropy", "binary_cross_entropy_with_logits"),
}
LOWERED = {"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "convolution", "linear", "mkldnn_rnn_layer", "_cudnn_rnn"}
"""The products of layers. CUDA's autocast runs them in half, as it does attention."""
TESTS = {"isnan", "isinf", "eq", "ne"}
"""`isfinite` compares a tensor with itself."""
FROM_PYTHON = "lift_fresh"


class Operator:
    def __init__(self, function: Any) -> None:
        schema = function._schema
        namespace, _, name = schema.name.partition("::")
        self.name: str = name.removesuffix("_") if namespace == "aten" else f"{namespace}.{name}"
        self.communicates = "c10d" in namespace
        self.computes = self.name == FROM_PYTHON or not (
            function.is_view
            or torch.Tag.inplace_view in function.tags
            or name in ALIASES
            or name.startswith(("empty", "new_empty"))
            or namespace in ("profiler", "prim")
        )
        self.seeded = torch.Tag.nondeterministic_seeded in function.tags and "backward" not in name
        self._names = [argument.name for argument in schema.arguments]
        self._defaults = {each.name: each.default_value for each in schema.arguments if each.has_default_value()}
        self.written = [each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write]
        self.writes_only = bool(self.written) and not any("Tensor" in str(each.type) for each in schema.returns)
        self.unread = SCRATCH_ARGUMENTS | {each.name for each in schema.arguments if each.is_out}
        if (self.name in OVERWRITES and self.written) or name.endswith("_like") or name.startswith(("new_", "lift_")):
            self.unread.add("self")

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self._names, args, strict=False), **kwargs)

    def operands(self, arguments: dict[str, Any]) -> list[Any]:
        if self.unread.isdisjoint(arguments):
            return flattened(arguments.values())
        return flattened([argument for name, argument in arguments.items() if name not in self.unread])

    def draws(self, arguments: dict[str, Any]) -> bool:
        """Attention and RNN kernels count as random, yet draw only for dropout."""
        given = {**self._defaults, **arguments}
        return bool(given.get("dropout_p", given.get("dropout", True)))


@cache
def operator_of(function: Any) -> Operator | None:
    """None for a higher-order operator, which has no schema."""
    return Operator(function) if isinstance(function, torch._ops.OpOverload) else None


def flattened(items: Iterable[Any]) -> list[Any]:
    found = []
    for item in items:
        if type(item) in (list, tuple):
            found += flattened(item)
        else:
            found.append(item)
    return found
