"""Optimizers, schedulers, scalers and layers: which is which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from trainlint.facts.guards import ingredients
from trainlint.facts.identities import same_object
from trainlint.facts.libraries import built_by, last_names
from trainlint.graph.definitions import Class, Function
from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, Call, Element, Value, spelling
from trainlint.index.uses import COMPREHENSION, CONTAINER, RESULT_OF
from trainlint.library import layers, names, packages
from trainlint.program.classes import is_module_class, library_bases, method_of
from trainlint.program.constants import named_dtype
from trainlint.program.instances import annotated, callables, candidates, classes_built, contents, objects
from trainlint.program.naming import is_named
from trainlint.program.origins import api, called, origin, resolve
from trainlint.program.reach import Topic, reach_of

_BY_NAME = (("scheduler", names.SCHEDULER), ("scaler", names.SCALER), ("optimizer", names.OPTIMIZER))
_WEIGHTS = Topic(layers.WITH_WEIGHTS | layers.WITH_FIXED_START)


@query(unknown=lambda _: None)
def role(value: Value) -> str | None:
    """`optimizer`, `scheduler`, `scaler` or `other`: by its making or its annotation, or else by a telling name."""
    found = {_made_as(each) for each in objects(value)} - {None}
    if found:
        return next((each for each, _ in _BY_NAME if each in found), "other")
    return next(
        (each for each, pattern in _BY_NAME if is_named(value, pattern) or is_named(resolve(value), pattern)), None
    )


def _made_as(value: Value) -> str | None:
    own = [each.of for each in candidates(value) or annotated(value)]
    for name in sorted({base for cls in own for base in library_bases(cls)} if own else [built_by(value)]):
        if name.endswith("GradScaler"):
            return "scaler"
        if "lr_scheduler" in name or (not own and names.SCHEDULER.search(name)):
            return "scheduler"
        if name.startswith("torch.optim."):
            return "optimizer"
    if own:
        return "other"
    if isinstance(value, Call) and any(_owners_of_parameters(value)):
        return "optimizer"
    return "other" if built_by(value).partition(".")[0] in ("torch", "deepspeed", "gym", "gymnasium") else None


def optimized_models(optimizer: Value) -> Iterator[Value]:
    """The objects whose `.parameters()` the optimizer was built from."""
    return (model for built in objects(optimizer) if isinstance(built, Call) for model in _owners_of_parameters(built))


def _owners_of_parameters(built: Call) -> Iterator[Value]:
    first = built.argument(0, "params")
    for part in ingredients(first, limit=120) if first else ():
        if isinstance(part, Attribute) and part.name in ("parameters", "named_parameters"):
            yield part.base


def has_weights(value: Value) -> bool:
    """Whether the value is a newly built layer or parameter that has something to learn."""
    return any(isinstance(option, Call) and _builds_weights(option) for option in callables(value))


def _builds_weights(call: Call) -> bool:
    if classes := classes_built(call):
        return any(is_module_class(cls) and _holds_weights(cls, call) for cls in classes)
    for name in (api(each) or "" for each in callables(call.function)):
        package, _, last = name.rpartition(".")
        if name == "copy.deepcopy" or last in ("weight_norm", "spectral_norm") or last in layers.CONTAINERS:
            return any(map(has_weights, (item for each in call.inputs[1:] for item in (each, *contents(each)))))
        if package == "torch.nn" and last[:1].isupper():
            return last not in layers.WITHOUT_WEIGHTS and not any(part in last for part in layers.WITHOUT_WEIGHTS_PARTS)
        if name.partition(".")[0] in packages.LAYERS_OF_ANY_KIND and last.endswith(("Block", "Conv", "Layer", "Mlp")):
            return True
    return False


def _holds_weights(cls: Class, call: Call) -> bool:
    constructor = method_of(cls, "__init__")
    is_built_of_layers = any(each in layers.WITH_WEIGHTS for each in last_names(library_bases(cls)))
    builds_some = constructor is not None and constructor in reach_of(constructor, cls).leading_to(_WEIGHTS)
    return is_built_of_layers or builds_some or any(map(has_weights, call.inputs[1:]))


def fp16_cast_of(model: Value, before: Value) -> Call | None:
    """The call that certainly left the model's weights in fp16, earlier in the same function or in its factory."""
    found, made = None, origin(model)
    earlier = [*(made.scope.values if made.scope is not before.scope else ()), *before.scope.values[: before.order]]
    for call in earlier:
        if isinstance(call, Call) and call.place.region in (None, before.place.region) and same_object(call, model):
            asked = {named_dtype(argument) for argument in call.inputs[1:]} - {None}
            if asked or spelling(call) in ("half", "float", "bfloat16"):
                found = call if asked == {"float16"} or spelling(call) == "half" else None
    return found


def is_a_parameter(value: Value) -> bool:
    """One of a module's `parameters()`, a layer's weight, or a `Parameter`."""
    source = resolve(value)
    while isinstance(source, Element):
        source = resolve(source.whole)
    is_listed = isinstance(source, Call) and spelling(source) in ("parameters", "named_parameters")
    is_weight = isinstance(value, Attribute) and value.name in ("weight", "bias")
    return (is_listed and isinstance(resolve(value), Element)) or is_weight or called(source) == "torch.nn.Parameter"


def container_fields(constructor: Function) -> list[str]:
    """The fields to which it gives a list, a tuple or a dict that may hold a layer, by the index."""
    sources = defaultdict(set)
    helpers_here = map(
        constructor.module.declared, constructor.piece.uses.calls if "self" in constructor.piece.uses.reads else ()
    )
    for function in (
        constructor,
        *(each for each in helpers_here if isinstance(each, Function) and "self" in each.piece.fields),
    ):
        for name, word in function.piece.uses.sources:
            sources[name].add(word)
    found = []
    for name in sorted(each for each in sources if each[0] == "."):
        made_of = sources[name].union(*(sources.get(word, ()) for word in sources[name]))
        made_of = made_of.union(*(sources.get(word, ()) for word in made_of))
        builders = [each for word in made_of if (each := _layer_builder(word, constructor))]
        has_layers = (
            builders
            or any(word[0].isupper() and not word.isupper() for word in made_of)
            or "deepcopy" in made_of
            or (
                "append" in constructor.piece.uses.calls
                and "isinstance" in constructor.piece.uses.calls
                and "Module" in constructor.piece.uses.words
            )
        )
        is_plain = CONTAINER in made_of or any(
            not each.piece.uses.calls_any(layers.CONTAINERS) and _collects(each) for each in builders
        )
        if has_layers and is_plain and (CONTAINER in sources[name] or layers.CONTAINERS.isdisjoint(sources[name])):
            found.append(name[1:])
    return found if found and constructor.owner and is_module_class(constructor.owner) else []


def _layer_builder(source: str, constructor: Function) -> Function | None:
    """The function of the same file or class whose result the source is, where that builds layers."""
    name = source.removeprefix(RESULT_OF)
    found = (
        constructor.owner and name != source and (constructor.owner.declared(name) or constructor.module.declared(name))
    )
    return found if isinstance(found, Function) and any(each[:1].isupper() for each in found.piece.uses.calls) else None


def _collects(builder: Function) -> bool:
    return "append" in builder.piece.uses.calls or COMPREHENSION in builder.piece.uses.words
