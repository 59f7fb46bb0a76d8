"""Keeps what an excerpt builds small, whatever size the source names."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from .free import Free


class Room:
    """All that one run builds shares these elements, so that nesting cannot multiply them."""

    TOTAL, LONGEST, ALWAYS = 2**17, 2048, 16
    left = TOTAL
    was_short = False


def granted(lengths: list[int], each: int = 1) -> list[int]:
    """The lengths of the axes of something new, cut down to what there is room for."""
    fitted = [min(length, Room.LONGEST) for length in lengths]
    while each * math.prod(max(1, n) for n in fitted) > max(Room.left, Room.ALWAYS) and max(fitted, default=0) > 2:
        fitted[fitted.index(max(fitted))] = (max(fitted) + 1) // 2
    Room.left -= each * math.prod(max(1, n) for n in fitted)
    Room.was_short |= fitted != lengths
    return fitted


def small(function: Any) -> Any:
    """The function, with its whole numbers taken for the sizes of what it builds."""
    if isinstance(function, Free) or not callable(function) or not hasattr(function, "__name__"):
        return function
    bounds = 2 if function.__name__ in ("randint", "integers") else 0
    owner = getattr(function, "__self__", None)

    def call(*arguments: Any, **options: Any) -> Any:
        given = dict(enumerate(arguments)) | options
        kept = (*range(bounds), "low", "high", "fill_value")
        sizes = {key: each for key, each in given.items() if is_shape(each) or (is_length(each) and key not in kept)}
        lengths = [int(n) for each in sizes.values() for n in (each if is_shape(each) else [each])]
        copies = function.__name__ in ("repeat", "repeat_interleave", "tile") and hasattr(owner, "shape")
        fitted = granted(lengths, math.prod(getattr(owner, "shape", ())) if copies else 1)
        for key, each in sizes.items() if fitted != lengths else ():
            given[key] = [fitted.pop(0) for _ in each] if is_shape(each) else fitted.pop(0)
        return function(*(given[at] for at in range(len(arguments))), **{name: given[name] for name in options})

    return call


def is_length(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def is_shape(value: Any) -> bool:
    return isinstance(value, list | tuple) and 0 < len(value) < 8 and all(map(is_length, value))


def weightless(layer: Any) -> Callable[..., Any]:
    """Its weights have their shapes and take no memory."""

    def build(*arguments: Any, **options: Any) -> Any:
        if "Dropout" in layer.__name__:
            arguments, options = (), {}
        elif layer is torch.nn.Sequential:
            arguments = tuple(torch.nn.Identity() if isinstance(each, Free) else each for each in arguments)
        with torch.device("meta"):
            return layer(*arguments, **options)

    return build


def repeats(items: Any, count: Any) -> Any:
    is_repeated = isinstance(items, list | tuple | str | bytes) and is_length(count)
    return granted([int(count)], len(items))[0] if is_repeated else count


def times(left: Any, right: Any) -> Any:
    return repeats(right, left) * repeats(left, right)


def some(items: Any) -> Any:
    """Of a range or an endless iterator."""
    return items[: granted([len(items[: Room.LONGEST + 1])])[0]] if isinstance(items, range) else one_by_one(items)


def one_by_one(items: Iterable[Any]) -> Iterator[Any]:
    for number, item in enumerate(items):
        if number >= (Room.LONGEST if Room.left > 0 else Room.ALWAYS):
            Room.was_short = True
            return
        Room.left -= 1
        yield item
