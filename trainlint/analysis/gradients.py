"""Whether autograd records a value."""

from __future__ import annotations

from trainlint.analysis.origin import resolve
from trainlint.analysis.values import Value, spelling

_NO_GRAD = ("no_grad", "inference_mode")


def records_gradients(value: Value) -> bool:
    """False under `no_grad` or `inference_mode`, as a block or as a decorator."""
    if any(region.kind == "with" and spelling(resolve(region.head)) in _NO_GRAD for region in value.regions()):
        return False
    functions = filter(None, (site.scope.function for site in value.call_chain()))
    return not any(name in _NO_GRAD for function in functions for name in function.decorators)
