"""A load leaves out much of the model, although the checkpoint holds weights that would fit."""

from __future__ import annotations

from collections import Counter
from typing import Any

import torch

from ..messages import Stack
from .check import Check
from .run import listed, size_of

MUCH = 0.25


class PartialLoad(Check):
    """A new head or an adapter is left out too, but nothing of its shape is left over."""

    KIND = "partial-load"
    NEEDS = "the run did not call load_state_dict"

    def weights_loaded(self, model: torch.nn.Module, given: Any, keys: Any, stack: Stack) -> None:
        self.has_looked()
        parameters = dict(model.named_parameters())
        unused = [name for name in keys.unexpected_keys if isinstance(given.get(name), torch.Tensor)]
        shapes, left_out = Counter(given[name].shape for name in unused), []
        for name in (each for each in keys.missing_keys if each in parameters):
            if not torch.nn.parameter.is_lazy(parameters[name]) and shapes[parameters[name].shape]:
                shapes[parameters[name].shape] -= 1
                left_out.append(name)
        share = size_of(parameters[name] for name in left_out) / max(size_of(parameters.values()), 1)
        if share >= MUCH:
            message = (
                f"this leaves {share:.0%} of the model's weights as they were ({listed(left_out)}), and does not use "
                f"weights of their shapes ({listed(unused)}); rename the keys, and pass strict=True"
            )
            self.report(id(model), stack, message, left_out)
        elif not keys.missing_keys or len(keys.unexpected_keys) < len(given):  # A second try, with other names.
            self.retract(id(model))
