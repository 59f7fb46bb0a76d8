"""Pure operations that sort or pick elements. No rule asks about them, but a slice has to run them."""

from __future__ import annotations

from trainlint.api import Attribute, Call, Operation, Value, api, called, instance, origin, spelling, words

_OPERANDS = {
    "sort": "dim descending stable",
    "argsort": "dim descending stable",
    "topk": "k dim largest sorted",
    "kthvalue": "k dim keepdim",
    "median": "dim keepdim",
    "cummax": "dim",
    "cummin": "dim",
    "take_along_dim": "indices dim",
    "diag": "diagonal",
    "diagonal": "offset dim1 dim2",
    "flip": "dims",
}
RANKINGS = words("sort argsort topk kthvalue median cummax cummin argmax argmin")


def reordering(value: Value) -> Operation | None:
    call = origin(value)
    if not isinstance(call, Call) or (name := spelling(call)) not in _OPERANDS or call.unpacked:
        return None
    method = call.function
    if called(call) == f"torch.{name}":
        arguments = call.arguments
    elif isinstance(method, Attribute) and not api(method.base) and not instance(method.base):
        arguments = [method.base, *call.arguments]
    else:
        return None
    names = ["input", *_OPERANDS[name].split()]
    operands = dict(zip(names, arguments, strict=False)) | call.keywords
    is_understood = len(arguments) <= len(names) and "input" in operands and operands.keys() <= set(names)
    return Operation(name, call, operands) if is_understood else None
