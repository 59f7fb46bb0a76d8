"""The inputs that a sweep tries. Each row of a tensor is one candidate."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import torch

from .slices import Slice, as_role, dtype_of, within_range

BYSTANDERS = (0.0, 1.0, -1.0, 100.0, -100.0)
ROW_LENGTH = 8
LONG_ROW = 4096
TENSOR_ROLES = ("values", "mask", "condition", "classes", "probabilities", "additive")


@cache
def _every_half() -> torch.Tensor:
    """Each finite value of fp16, and of bf16 over the same range."""
    bits = torch.arange(-(2**15), 2**15, dtype=torch.int16)
    values = torch.cat([bits.view(dtype).float() for dtype in (torch.float16, torch.bfloat16)])
    distinct: torch.Tensor = torch.unique(values[values.abs() <= torch.finfo(torch.float16).max])
    return distinct[:, None]


@cache
def _rows() -> torch.Tensor:
    """Constant rows, rows with one large element, ramps and noise, at every magnitude and with either sign."""
    sizes = 2 ** (torch.arange(-24 * 8, 16 * 8) / 8)
    sizes = torch.cat([torch.zeros(1), sizes, -sizes])[:, None]
    ramp = torch.linspace(0, 1, ROW_LENGTH)
    shapes = (torch.ones(ROW_LENGTH), (ramp == 1).float(), ramp, (ramp * 9).sin())
    return torch.cat([sizes * shape for shape in shapes])


def sweeps(sliced: Slice, precision: str, device: str, ordinary: bool) -> Iterator[dict[str, Any]]:
    """Each input in turn takes every value while the others stand still; then all are equal; then all vary."""
    tensors = sliced.with_role(*TENSOR_ROLES)
    grid = _rows() if sliced.facts["rowwise"] else _every_half()
    inputs = partial(_inputs, sliced, precision, device)
    if ordinary:
        yield inputs([3 * torch.randn(64, ROW_LENGTH) for _ in tensors])
        return
    if len(tensors) > 1:
        # A coarser grid first: with several inputs, most failures show there at a fraction of the cost.
        # Around a reduction the other inputs tend to be weights, and a weight of 0 hides all but the wildest failures.
        for still in sorted(BYSTANDERS, key=lambda each: sliced.facts["rowwise"] and each != 1):
            for swept in tensors:
                part = grid if still == 0 and swept is tensors[0] else grid[:: 1 if sliced.facts["rowwise"] else 8]
                yield inputs([part if each is swept else torch.full_like(part, still) for each in tensors])
        yield inputs([grid[torch.randperm(len(grid))] for _ in tensors])
    yield inputs([grid for _ in tensors])


def long_rows(sliced: Slice, precision: str, device: str) -> Iterator[dict[str, Any]]:
    """Constant rows of a real layer's length. A sum of eight bounded terms says nothing about thousands."""
    sizes = 2 ** torch.arange(-24.0, 17, 2)
    grid = torch.cat([sizes, -sizes])[:, None].expand(-1, LONG_ROW)
    yield _inputs(sliced, precision, device, [grid for _ in sliced.with_role(*TENSOR_ROLES)])


def _inputs(sliced: Slice, precision: str, device: str, columns: list[torch.Tensor]) -> dict[str, Any]:
    found: dict[str, Any] = {each["name"]: dtype_of(each, precision) for each in sliced.with_role("dtype")}
    tensors = zip(sliced.with_role(*TENSOR_ROLES), columns, strict=True)
    return found | {each["name"]: _as_input(column, each, precision, device) for each, column in tensors}


def _as_input(column: torch.Tensor, described: dict[str, Any], precision: str, device: str) -> torch.Tensor:
    role = described["role"]
    if role == "classes":
        # Both the likeliest and the least likely class, for rows of nearly the same magnitude.
        return column.argmin(-1).where(torch.arange(len(column)) % 2 == 0, column.argmax(-1)).to(device)
    values = column.softmax(-1) if role == "probabilities" else column if role == "values" else column > 0
    tensor = within_range(as_role(values, described, precision), described, precision).to(device)
    return tensor.requires_grad_(tensor.is_floating_point() and role in ("values", "probabilities"))
