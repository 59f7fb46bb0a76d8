"""Measures tensors on their own device, and fetches the results in bulk."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import torch

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
PLAIN = (torch.Tensor, torch.nn.Parameter)
CHUNK = 2**18
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_is_wrapped, _has_storage = torch._C._functorch.is_functorch_wrapped_tensor, torch._C._has_storage
_BOUNDS = {dtype: (torch.empty((), dtype=dtype), torch.empty((), dtype=dtype)) for dtype in FLOATS}


def is_measurable(item: Any) -> bool:
    return (
        type(item) in PLAIN
        and item.layout is torch.strided
        and (item.is_cpu or not (item.is_meta or (item.is_cuda and torch.cuda.is_current_stream_capturing())))
        and not (item.is_nested or item.is_quantized or item._is_zerotensor() or _is_wrapped(item))
        and _has_storage(item)
        and item.numel() > 0
        and item.untyped_storage().nbytes() > 0
    )


def plain(tensor: Any) -> Any:
    """This rank's shard of a DTensor, or the tensor under the wrappers of `torch.func`."""
    while isinstance(tensor, torch.Tensor) and _is_wrapped(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return getattr(tensor, "_local_tensor", tensor)


def tensors_in(item: Any) -> Iterator[torch.Tensor]:
    """Those of a batch, or of a call's arguments."""
    return (tensor for _, tensor in fields_of(item))


def fields_of(batch: Any, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Its tensors, each with the way to it, such as `[0]` or `["x"]`."""
    if isinstance(batch, Mapping | list | tuple):
        for key, each in batch.items() if isinstance(batch, Mapping) else enumerate(batch):
            yield from fields_of(each, f"{name}[{key!r}]")
    elif is_measurable(batch):
        yield name, batch


def bounds_on_cpu(tensor: torch.Tensor) -> tuple[Any, Any]:
    """Within `bookkeeping`. New scalars for each result would split the heap's free blocks, and cost page faults."""
    low, high = bounds = _BOUNDS[tensor.dtype]
    torch.aminmax(tensor, out=bounds)
    return low.tolist(), high.tolist()


def digest(tensor: torch.Tensor) -> torch.Tensor:
    """Depends on every bit and its position. Integer sums wrap around, so their order does not matter."""
    flat = tensor.detach().resolve_conj().resolve_neg().contiguous().as_strided((tensor.numel(),), (1,))
    bits = flat.view(_BITS.get(flat.element_size(), torch.int64))
    weights = _weights(tensor.device)
    total = weights[0] * len(bits)
    for chunk in bits.split(CHUNK):  # type: ignore[no-untyped-call]
        total = total * weights[1] + (chunk * weights[: len(chunk)]).sum()
    return total


def joint_digest(tensors: Iterator[torch.Tensor]) -> int | None:
    digests = fetch([digest(tensor) for tensor in tensors])
    return hash(tuple(digests)) if digests else None


@cache
def _weights(device: torch.device) -> torch.Tensor:
    private = torch.Generator().manual_seed(0)
    return (torch.randint(2**62, (CHUNK,), generator=private, device="cpu") * 2 + 1).to(device)


def fetch(scalars: list[torch.Tensor]) -> list[Any]:
    """With one transfer for each device and dtype."""
    groups = defaultdict(list)
    for index, scalar in enumerate(scalars):
        groups[scalar.device, scalar.dtype].append(index)
    numbers: list[Any] = [None] * len(scalars)
    for (device, _), indices in groups.items():
        if device.type == "cuda":
            torch.cuda.synchronize(device)  # Some were computed on other streams.
        for index, number in zip(indices, torch.stack([scalars[index] for index in indices]).tolist(), strict=True):
            numbers[index] = number
    return numbers
