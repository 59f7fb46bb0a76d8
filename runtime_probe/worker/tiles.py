"""Inputs of any shape, made by repeating a small tile. That keeps a large one short in a repro script."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import Any

import torch

from .shapes import SMALL, Layout
from .slices import Slice, dtype_of, within_range

LARGEST_TILE = 8192
ODD_PERIOD = 11
"""It divides few real sizes, so the halves of an axis still differ."""
_INDICES = ((0.0, 1, 1, 0), (1.0, 0, 1, 0))
"""Two indices agree in some places and differ in others."""
Tile = Callable[[dict[str, Any], tuple[int, ...]], torch.Tensor]
"""For an input and the shape of its tile, the values, or something that broadcasts to them."""


def tiled_inputs(
    sliced: Slice,
    layout: Layout,
    tile: Tile,
    precision: str,
    device: str,
    repeats: bool = True,
    one_index: bool = False,
) -> dict[str, Any]:
    """Without `repeats`, a tile is the whole of any input that is not huge, so that its parts can differ.

    With `one_index`, every index picks the same element, so that an average of the picks reaches the extremes too.
    """
    found: dict[str, Any] = {}
    indices = cycle([(0.0,)] if one_index else _INDICES)
    for each in sliced.inputs:
        if each["role"] == "dtype":
            found[each["name"]] = dtype_of(each, precision)
            continue
        shape, dtype = layout[each["name"]]
        period = SMALL if repeats else ODD_PERIOD if math.prod(shape) > LARGEST_TILE else LARGEST_TILE
        small = tuple(min(length, period) for length in shape)
        if dtype is None:
            found[each["name"]] = shape[0]
        elif each["role"] in ("index", "classes", "shape"):
            values = torch.zeros(()) if each["role"] == "shape" else along(-1, small, next(indices))
            found[each["name"]] = repeated(values.expand(small).to(device, dtype), shape)
        else:
            values = within_range(tile(each, small), each, precision, dtype)
            found[each["name"]] = repeated(values.expand(small).to(device), shape)
    return found


def along(axis: int, shape: Sequence[int], values: Sequence[float]) -> torch.Tensor:
    """The values over and over along an axis, counted from the end. Without that axis, the first of them."""
    if len(shape) < -axis:
        return torch.tensor(values[0])
    return repeated(torch.tensor(values), [shape[axis]]).view(-1, *[1] * (-axis - 1))


def repeated(tile: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    if tuple(tile.shape) == tuple(shape):
        return tile.clone(memory_format=torch.contiguous_format)
    return tile.repeat(_repeats(tile.shape, shape))[tuple(map(slice, shape))].contiguous()


def _repeats(tile: Sequence[int], shape: Sequence[int]) -> list[int]:
    return [-(-length // period) for period, length in zip(tile, shape, strict=True)]


def written(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """For a repro script: each tensor that repeats, as the code that makes it."""
    return {name: _written(value) if isinstance(value, torch.Tensor) else value for name, value in inputs.items()}


def _written(tensor: torch.Tensor) -> torch.Tensor | str:
    tile, shape = tensor.detach(), tuple(tensor.shape)
    for axis, length in enumerate(shape):
        parts = (tile.narrow(axis, 0, period) for period in (1, 2, SMALL, ODD_PERIOD) if period < length)
        tile = next((part for part in parts if repeated(part, shape).equal(tensor)), tile)
    if tile.numel() == tensor.numel():
        return tensor
    if tile.numel() == 1:
        code = f"torch.full({shape}, {tile.item()}, dtype={tile.dtype})"
    else:
        code = f"torch.tensor({tile.tolist()}, dtype={tile.dtype}).repeat({_repeats(tile.shape, shape)})"
        if any(length % period for period, length in zip(tile.shape, shape, strict=True)):
            code += f"[{', '.join(f':{length}' for length in shape)}].contiguous()"
    return code + ".requires_grad_()" * tensor.requires_grad
