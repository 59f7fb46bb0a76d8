"""Standalone scripts that show a failure. Each needs only torch, and ends in the error that it is about."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from . import stand_ins
from .slices import Slice, plain


def script(sliced: Slice, ending: Sequence[str]) -> str:
    body: str = sliced.facts["code"] + "\n\n" + "\n".join(ending) + "\n"
    source = inspect.getsource(stand_ins) + "\n" + inspect.getsource(plain)
    statements = ast.parse(source).body[1:]
    definitions = {
        each.name: ast.get_source_segment(source, each)
        for each in statements
        if isinstance(each, ast.FunctionDef | ast.ClassDef)
    }
    while needed := [name for name in definitions if re.search(rf"\b{name}\(", body)]:
        body = "".join(f"{definitions.pop(name)}\n\n\n" for name in needed) + body
    imports = [each for each in statements if isinstance(each, ast.Import | ast.ImportFrom)]
    used = [
        ast.unparse(each)
        for each in imports
        if any(re.search(rf"\b{alias.name.partition('.')[0]}\b", body + " annotations") for alias in each.names)
    ]
    return "\n".join([*used, *["import math"] * ("math." in body)]) + "\n\n\n" + body


def call(inputs: Mapping[str, Any], precision: str, device: str, shape: Sequence[int]) -> list[str]:
    """Lines that leave the slice's outputs in `out`."""
    lines = [f"torch.set_default_device({device!r})"] * (device != "cpu") + [
        f"SHAPE = {tuple(shape)}",
        "tame = lambda constant: constant",
    ]
    lines += [f"{name} = {_written(value)}" for name, value in inputs.items()]
    run = f"out = sliced({', '.join(f'{name}={name}' for name in inputs)})"
    if not precision.startswith("amp-"):
        return [*lines, run]
    dtype = "float16" if precision.endswith("fp16") else "bfloat16"
    return [*lines, f"with torch.autocast({device!r}, torch.{dtype}):", f"    {run}"]


def _written(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return str(value)
    return f"torch.tensor({value.tolist()}, dtype={value.dtype}{', requires_grad=True' * value.requires_grad})"
