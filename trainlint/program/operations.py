"""One canonical operation for `torch.log(x)`, `x.log()`, `x.log_()`, an alias or a module object."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache

from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, Call, Defined, Element, Imported, Items, Name, Opaque, Operator, Value
from trainlint.library import operations as known
from trainlint.library import packages
from trainlint.library.layers import LAYERS
from trainlint.library.operations import Row
from trainlint.program.branches import are_told_apart
from trainlint.program.instances import callables, instance
from trainlint.program.origins import api, called, origin, resolve


@dataclass(eq=False)
class Operation:
    name: str
    value: Value
    operands: dict[str, Value]
    library: str | None = None
    """`torch`, `numpy` or `python` for a function; `None` for a method or an operator, which suit any."""
    in_place: bool = False
    rest: list[Value] = field(default_factory=list)
    """Positional operands that have no name, such as the sizes of `view`."""
    complete: bool = True
    """False where `*args` or `**kwargs` may hold more."""

    def get(self, name: str) -> Value | None:
        return self.operands.get(name)

    def __getitem__(self, name: str) -> Value:
        """An operand that is absent reads as an unknown value."""
        return self.operands.get(name) or Opaque(self.value.node, self.value.place, [])

    @property
    def row(self) -> Row:
        """An operator that is not in the table, such as `and`, has a plain one."""
        return known.OPERATIONS.get(self.name) or Row()

    @property
    def input(self) -> Value:
        return self.operands.get("input") or self["data"]


def operation(value: Value, *names: str) -> Operation | None:
    """The operation that computes the value, wherever that is; with names, only one of those."""
    found = operation_at(origin(value))
    return found if found and (not names or found.name in names) else None


def strip(value: Value, through: Collection[str]) -> Value:
    """The origin of the value, past the named operations on it."""
    *_, last = chain_of(value, through)
    return last


def chain_of(value: Value, through: Collection[str]) -> Iterator[Value]:
    """The origin of the value, then of the input of each named operation in turn."""
    for _ in range(100):
        yield (value := origin(value))
        found = operation_at(value)
        if found and found.name in through:
            value = found.input
        elif isinstance(value, Attribute) and value.name in known.VIEW_ATTRIBUTES and "getitem" in through:
            value = value.base
        elif isinstance(value, Element) and "chunk" in through and operation(value.whole, "chunk", "split", "unbind"):
            value = value.whole
        else:
            return


@query(unknown=lambda _: None)
def operation_at(value: Value) -> Operation | None:
    """The operation that this very expression performs."""
    if isinstance(value, Operator):
        names = known.OPERANDS.get(value.name, ("input", "other"))
        return Operation(value.name, value, dict(zip(names, value.operands, strict=False)), in_place=value.in_place)
    if not isinstance(value, Call):
        return None
    callee = resolve(value.function)
    if dotted := api(callee):
        return _function(value, dotted, value.arguments)
    if isinstance(callee, Attribute):
        return _method(value, callee)
    return _layer(value, callee)


def possible_operations(value: Value) -> list[Operation]:
    """Where an option chooses the layer that is called, one for each that can be the choice."""
    if found := operation_at(value):
        return [found]
    if not isinstance(value, Call) or isinstance(resolve(value.function), Attribute | Imported | Defined):
        return []
    options = (built for built in callables(value.function) if not are_told_apart(value, built))
    return list(filter(None, (_layer_operation(value, built, value.arguments) for built in options)))


def _canonical(spelled: str) -> str:
    name = spelled if spelled == "copy_" else spelled.removesuffix("_")
    return known.SYNONYMS.get(name, name)


def _function(call: Call, dotted: str, arguments: list[Value]) -> Operation | None:
    namespace, _, spelled = dotted.rpartition(".")
    library = known.NAMESPACES.get(namespace)
    if namespace == "builtins" and spelled in ("abs", "pow"):
        return _bind(call, spelled, arguments, None)
    return _bind(call, spelled, arguments, library) if library else None


def _method(call: Call, callee: Attribute) -> Operation | None:
    name = _canonical(callee.name)
    if callee.name == "register_buffer":
        return _bind(call, "buffer", call.arguments[1:2], "torch")
    if name not in known.OPERANDS or name in known.FUNCTIONS_ONLY:
        return None
    base = resolve(callee.base)
    if (
        isinstance(base, Imported)
        or is_another_librarys_object(base)
        or (not isinstance(base, Call) and instance(base))
    ):
        return None
    if name == "where":  # `x.where(condition, y)`
        return _bind(call, name, [*call.arguments[:1], callee.base, *call.arguments[1:]], None)
    return _bind(call, callee.name, [callee.base, *call.arguments], None)


def is_another_librarys_object(value: Value) -> bool:
    built = origin(value) if isinstance(value, Call) and isinstance(value.function, Name) else value
    package, _, name = (called(built) or "").rpartition(".")
    return name[:1].isupper() and package.partition(".")[0] not in packages.KNOWN_PACKAGES


def _layer(call: Call, callee: Value) -> Operation | None:
    """A call of `nn.Sigmoid()`, of an `nn.Sequential` that ends in one, or of a `functools.partial`."""
    found = [_layer_operation(call, built, call.arguments) for built in callables(callee)]
    return found[0] if found and all(other and found[0] and other.name == found[0].name for other in found) else None


def _layer_operation(call: Call, built: Value, arguments: list[Value]) -> Operation | None:
    if not isinstance(built, Call):
        return None
    dotted = called(built) or ""
    if dotted == "functools.partial" and built.arguments:
        found = _function(call, api(built.arguments[0]) or "", [*built.arguments[1:], *arguments])
        settings = built.keywords
    elif dotted == "torch.nn.Sequential" and (layers := _sequence(built)):
        return _layer_operation(call, origin(layers[-1]), [Opaque(call.node, call.place, list(arguments))])
    elif dotted.startswith("torch.nn.") and (layer := LAYERS.get(dotted.rpartition(".")[2])):
        found = _bind(call, layer.operation, arguments, "torch")
        settings = dict(zip(layer.settings.split(), built.arguments, strict=False)) | built.keywords
    else:
        return None
    if found:
        found.operands = settings | found.operands
        found.complete &= not built.unpacked
    return found


def _sequence(built: Call) -> list[Value]:
    if not built.unpacked:
        return built.arguments
    last = origin(built.unpacked[-1])
    return last.items if isinstance(last, Items) else [last]


def _bind(call: Call, spelled: str, arguments: list[Value], library: str | None) -> Operation | None:
    name = _canonical(spelled)
    if name not in known.OPERANDS:
        return None
    names = [operand for operand in known.OPERANDS[name] if operand != "*"]
    if len(arguments) > len(names) and "*" not in known.OPERANDS[name]:
        return None  # `logger.log(level, message)`
    operands = dict(zip(names, arguments, strict=False))
    operands.update((known.KEYWORD_SYNONYMS.get(keyword, keyword), value) for keyword, value in call.keywords.items())
    return Operation(name, call, operands, library, spelled.endswith("_"), arguments[len(names) :], not call.unpacked)


@cache
def spellings(*wanted: str) -> frozenset[str]:
    """The words with which code can name one of the operations."""
    functions = [word for name in wanted for word in (name, *known.OPERATIONS.get(name, Row()).spelled.split())]
    modules = [layer for layer, applied in LAYERS.items() if applied.operation in wanted]
    return frozenset([*functions, *(word + "_" for word in functions), *modules])
