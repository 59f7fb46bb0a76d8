"""Tensors of any shape that repeat a small tile. That keeps a large one short in a repro script."""

from __future__ import annotations

from collections.abc import Sequence

import torch

PERIODS = (1, 2, 4, 11)
"""The last divides few real sizes, so the halves of an axis still differ."""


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


def written(tensor: torch.Tensor) -> str:
    """The code that makes it."""
    tile, shape = tensor.detach(), tuple(tensor.shape)
    if shape and not any(tile.stride()):
        return f"torch.zeros(1, dtype={tile.dtype}).expand{shape}"
    for axis, length in enumerate(shape):
        parts = (tile.narrow(axis, 0, period) for period in PERIODS if period < length)
        tile = next((part for part in parts if repeated(part, shape).equal(tensor)), tile)
    if tile.numel() == tensor.numel():
        code = f"torch.tensor({tile.tolist()}, dtype={tile.dtype})"
    elif tile.numel() == 1:
        code = f"torch.full({shape}, {tile.item()}, dtype={tile.dtype})"
    else:
        code = f"torch.tensor({tile.tolist()}, dtype={tile.dtype}).repeat({_repeats(tile.shape, shape)})"
        if any(length % period for period, length in zip(tile.shape, shape, strict=True)):
            code += f"[{', '.join(f':{length}' for length in shape)}].contiguous()"
    return code + ".requires_grad_()" * tensor.requires_grad
