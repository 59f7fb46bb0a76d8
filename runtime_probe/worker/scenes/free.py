"""Values that the excerpt does not compute, and the helpers that let plain Python run on them."""

from __future__ import annotations

import io
import operator
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, ClassVar


class World:
    """What free values are taken to be, and what became of them in this run."""

    number, length, truth = 3, 7, True
    spread = 1
    """How many different numbers free values take."""
    numbers: ClassVar[dict[str, int]] = {}
    turns = 0
    was_cut_short = False
    handed: ClassVar[list[tuple[str, Any]]] = []
    unread: str | None = None
    """A function that was not run, although it got an object of the scene's and may hold the cure."""
    visits: ClassVar[Counter[int]] = Counter()


def number_for(label: str) -> int:
    return World.number + World.numbers.setdefault(label, len(World.numbers) % World.spread)


class Barred:
    """Members of real arrays, tensors, modules and generators that lead to the disk or into the interpreter."""

    NAMES = (
        *("tofile", "dump", "ctypes", "cffi", "storage", "untyped_storage", "_typed_storage", "compile", "gi_frame"),
        *("state_dict", "load_state_dict"),
    )


class Enough(BaseException):
    """Ends a run that has shown all that it will."""


def arithmetic(compute: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def forward(self: Any, other: Any) -> Any:
        return self._compute(compute, self, other)

    def reflected(self: Any, other: Any) -> Any:
        return self._compute(compute, other, self)

    return forward, reflected


class Free(int):
    """It does nothing, and what is asked of it is free too. As a number it is small; as a limit, far away."""

    _label: str

    def __new__(cls, label: str, number: int | None = None) -> Free:
        self = super().__new__(cls, number_for(label) if number is None else number)
        self._label = label if len(label) < 200 else f"{label[:60]}#{zlib.crc32(ascii(label).encode())}"
        return self

    def __repr__(self) -> str:
        return self._label

    def _part(self, name: str, offset: int = 0) -> Any:
        number = None if World.spread > 1 else int(self) + offset
        return vars(self).setdefault(name.lstrip("."), Free(self._label + name, number))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._part(f".{name}")

    def __getitem__(self, key: Any) -> Any:
        return self._part(f"[{described(key)}]")

    def __setitem__(self, key: Any, value: Any) -> None:
        vars(self)[f"[{described(key)}]"] = value

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        given = [*arguments, *options.values()]
        parts = [part for each in given for part in unpacked(each)]
        unknown = [each for each in parts if isinstance(each, Free)]
        World.handed += [
            (self._label, each) for each in parts if not isinstance(each, int | float | str) and not is_carried(each)
        ]
        carried = list(filter(is_carried, parts))
        return carried[0] if carried else Free(self._label + described(given), max(map(int, [self, *unknown])))

    def __iter__(self) -> Iterator[Any]:
        return (self._part(f"[{index}]", index) for index in range(World.length))

    def __len__(self) -> int:
        return World.length

    def __bool__(self) -> bool:
        return World.truth

    __contains__ = __exit__ = lambda self, *_: World.truth and len(_) == 1
    __enter__ = __next__ = lambda self: self
    __or__ = __and__ = lambda self, _: self
    __instancecheck__ = lambda self, _: False  # noqa: E731

    def _rank(self, other: Any) -> int:
        if not isinstance(other, Free):
            return 1
        mine, theirs = (int(self), repr(self)), (int(other), repr(other))
        return (mine > theirs) - (mine < theirs)

    def __lt__(self, other: Any) -> bool:
        return self._rank(other) < 0

    def __gt__(self, other: Any) -> bool:
        return self._rank(other) > 0

    def __eq__(self, other: Any) -> bool:
        return (
            int(self) == int(other)
            if type(other) is int or (isinstance(other, int) and is_asked_by_torch())
            else self._rank(other) == 0
        )

    __le__, __ge__ = (lambda self, other: not self > other), (lambda self, other: not self < other)
    __ne__, __hash__ = (lambda self, other: not self.__eq__(other)), (lambda self: hash(repr(self)))

    def _compute(self, compute: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
        if compute is operator.add and list in (type(left), type(right)):
            return [*left, *right]
        if not (isinstance(left, int | float) and isinstance(right, int | float)):
            defers = compute is operator.mul or is_carried(left) or is_carried(right)
            return NotImplemented if defers else Free(described([left, right]), int(self))
        if compute is operator.truediv and left is self:
            return Free(described([left, right]), int(self))
        exact = compute(*(int(each) if isinstance(each, Free) else each for each in (left, right)))
        return Free(described([left, right]), exact or None) if type(exact) is int else exact

    __add__, __radd__ = arithmetic(operator.add)
    __sub__, __rsub__ = arithmetic(operator.sub)
    __mul__, __rmul__ = arithmetic(operator.mul)
    __truediv__, __rtruediv__ = arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__ = arithmetic(operator.floordiv)

    def __mod__(self, period: Any) -> int:
        """A free number that is tested like `step % n` counts the times that its line has run."""
        if int(period) > 10**4 or is_asked_by_torch():  # A seed, or the size of a layer
            return int(self) % int(period)
        World.visits[line := sys._getframe(1).f_lineno] += 1
        return World.visits[line] % int(period)


def is_asked_by_torch() -> bool:
    """Whether a stand-in's method was called by torch's own code, which needs plain answers."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals is globals() and frame.f_code.co_name == "<lambda>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith("torch")


def is_carried(value: Any) -> bool:
    """Whether a free function gives the value back."""
    return hasattr(type(value), "is_carried")


def unpacked(value: Any) -> list[Any]:
    return [*(value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value])]


def described(value: Any) -> str:
    """Equal for equal data, in every process."""
    if isinstance(value, list | tuple | dict):
        return f"({', '.join(map(described, unpacked(value)))})"
    if isinstance(value, int | float | str | slice):
        return repr(value)
    if isinstance(value, io.StringIO):
        return repr(value.getvalue())
    return (
        str(value.tolist())
        if hasattr(type(value), "tolist") and not getattr(value, "is_meta", False)
        else type(value).__name__
    )


def free(names: str) -> Any:
    return [Free(name) for name in names.split()] if " " in names else Free(names)


def few(items: Iterable[Any]) -> Iterator[Any]:
    """Real loops are long or endless."""
    remaining = iter(items)
    for item in islice(remaining, World.length + 1):
        World.turns += 1
        if World.turns > 4000:
            raise Enough
        yield item
    World.was_cut_short |= any(True for _ in islice(remaining, 1))


def counted(*bounds: Any, **_: Any) -> range:
    """`range`, which is never empty for lack of knowing its bounds."""
    if len(bounds) > 1 and any(isinstance(each, Free) for each in bounds[:2]):
        start = 0 if isinstance(bounds[0], Free) else bounds[0]
        step = int(bounds[2]) if len(bounds) > 2 else 1
        return range(start, start + max(int(bounds[1]) - start, 2) * step, step)
    return range(min(int(bounds[0]), World.length + 1)) if isinstance(bounds[0], Free) else range(*bounds)


def often(period: Any) -> Any:
    """What happens every few hundred steps has to happen within a short run."""
    return period if int(period) <= World.length // 2 else number_for(repr(period))


def as_it_is(value: Any, *_: Any, **__: Any) -> Any:
    return value


def unread(name: str, function: Any) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        given = [*arguments, *options.values()]
        parts = (part for each in given for part in (each.values() if isinstance(each, dict) else [each]))
        if not all(each is None or isinstance(each, int | float | str) or is_carried(each) for each in parts):
            World.unread = name
        return function(*arguments, **options)

    return call


def member(owner: Any, name: Any, *default: Any) -> Any:
    """`getattr`, for the names that the code could also have written out."""
    is_open = isinstance(name, str) and not name.startswith("__") and name not in Barred.NAMES
    return getattr(owner, name, *default) if is_open else Free(described([owner, name]))


def keywords(given: Any) -> Any:
    return given if isinstance(given, dict) else {}


def built(constructor: Callable[..., Any], *arguments: Any, **options: Any) -> Free:
    constructor(instance := Free("object"), *arguments, **options)
    return instance
