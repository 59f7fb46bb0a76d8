"""Optimizers, schedulers, scalers and models: which is which, and when two expressions are the same one."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from trainlint.facts.guards import ingredients
from trainlint.graph.definitions import Class
from trainlint.graph.project import query
from trainlint.graph.values import Attribute, Call, Choice, Element, Name, Parameter, Value, spelling
from trainlint.library import names
from trainlint.library.operations import LAYERS
from trainlint.program.constants import named_dtype
from trainlint.program.origin import called, callee_class, library_bases, objects, present, resolve, wrapped

_WITHOUT_WEIGHTS = LAYERS.keys() | {"Identity", "Flatten", "GELU", "SiLU", "LeakyReLU", "ELU", "Upsample", "Module"}


@query(unknown=lambda value: frozenset([value]))
def aliases(value: Value) -> frozenset[Hashable]:
    """Keys for the objects that the value may be. `self.x` is known by its name, which spares reading `__init__`."""
    match value:
        case Name(target=Value() as inner) | Parameter(argument=Value() as inner):
            return aliases(inner)
        case Attribute() if not wrapped(value):
            own = {(base, value.name) for base in aliases(value.base)}
            return frozenset(own) | (aliases(value.target) if value.target else frozenset())
        case Choice():
            return frozenset(key for option in value.inputs for key in aliases(option))
    source = resolve(value) if isinstance(value, Name | Element) else value
    before = wrapped(source) or (source if source is not value else None)
    return aliases(before) if before else frozenset([value.name if isinstance(value, Name) else value])


def same_object(one: Value | None, other: Value | None) -> bool:
    return one is not None and other is not None and not aliases(one).isdisjoint(aliases(other))


def role(value: Value) -> str | None:
    """`optimizer`, `scheduler` or `scaler`, by name or else by construction."""
    for name, pattern in (("scheduler", names.SCHEDULER), ("scaler", names.SCALER), ("optimizer", names.OPTIMIZER)):
        if pattern.search(spelling(value)):
            return name
    built = (called(each) or "" for each in objects(value)) if isinstance(value, Name) else ()
    for name in built:
        if name == "torch.GradScaler" or name.startswith("torch.optim."):
            return "scaler" if name == "torch.GradScaler" else "scheduler" if "lr_scheduler" in name else "optimizer"
    return None


def optimized_models(optimizer: Value) -> Iterator[Value]:
    """The objects whose `.parameters()` the optimizer was built from."""
    for built in objects(optimizer):
        first = built.argument(0, "params") if isinstance(built, Call) else None
        for part in ingredients(first) if first else ():
            if isinstance(part, Attribute) and part.name in ("parameters", "named_parameters"):
                yield part.base


def is_module_class(cls: Class) -> bool:
    bases = library_bases(cls)
    return any(base.startswith("torch.nn.") or base.endswith(("LightningModule", "PreTrainedModel")) for base in bases)


def has_weights(value: Value) -> bool:
    """Whether the value is a newly built layer or parameter that has something to learn."""
    for option in present(value):
        package, _, name = (called(option) or "").rpartition(".")
        is_stateless = name in _WITHOUT_WEIGHTS or any(word in name for word in ("Pool", "Dropout", "Pad", "Loss"))
        if package == "torch.nn" and name[:1].isupper() and not is_stateless and isinstance(option, Call):
            if name != "Sequential" or any(map(has_weights, option.inputs[1:])):
                return True
        cls = callee_class(option) if isinstance(option, Call) else None
        if (
            cls
            and is_module_class(cls)
            and any(f"nn.{word}" in cls.piece.text for word in ("Linear", "Conv", "Parameter", "Embedding"))
        ):
            return True
    return False


def fp16_cast_of(model: Value, before: Value) -> Call | None:
    """The call that certainly left the model's weights in fp16, earlier in the same function."""
    found = None
    for call in before.scope.values[: before.order]:
        if isinstance(call, Call) and call.place.region in (None, before.place.region) and same_object(call, model):
            asked = {named_dtype(argument) for argument in call.inputs[1:]} - {None}
            if asked or spelling(call) in ("half", "float", "bfloat16"):
                found = call if asked == {"float16"} or spelling(call) == "half" else None
    return found


def is_dataset_class(cls: Class) -> bool:
    return any(base.endswith("Dataset") for base in library_bases(cls))


def is_a_parameter(value: Value) -> bool:
    """One of a module's `parameters()`, a layer's weight, or a `Parameter`."""
    source = resolve(value)
    while isinstance(source, Element):
        source = resolve(source.whole)
    is_listed = isinstance(source, Call) and spelling(source) in ("parameters", "named_parameters")
    is_weight = isinstance(value, Attribute) and value.name in ("weight", "bias")
    return (is_listed and isinstance(resolve(value), Element)) or is_weight or called(source) == "torch.nn.Parameter"
