"""Evidence that a model predicts the next token."""

from __future__ import annotations

import re
from collections.abc import Iterator

from trainlint.facts.tokens import Alignment, slices_ahead
from trainlint.graph.definitions import Class, Function, Module
from trainlint.graph.values import Call, Imported, Value, source_of, spelling
from trainlint.library import models
from trainlint.program.constants import constant
from trainlint.program.origin import called, callee_class, lineage, objects, resolve
from trainlint.program.run import imports_of
from trainlint.program.triggers import Trigger

_MENTIONS_A_MASK = Trigger(r"tri[lu]|causal|subsequent|LSTM|GRU")
_MENTIONS_A_SHIFT = Trigger(r"1\s*:|roll")
_RECURRENT = ("torch.nn.LSTM", "torch.nn.GRU")


def feeds_a_causal_model(aligned: Alignment) -> bool:
    """For labels that are the model's input: an autoencoder or a masked LM does that on purpose."""
    owners = [
        site.scope.function.owner for layer in aligned.layers for site in layer.call_chain() if site.scope.function
    ]
    built = [each for layer in aligned.layers for each in objects(layer.function)]
    names = [*(owner.name for owner in owners if owner), *filter(None, map(called, built))]
    if any(map(models.NOT_NEXT_TOKEN_CLASS.search, names)):
        return False
    if any(map(models.CAUSAL_CLASS.search, names)) or any(
        owner and is_causal(owner) for owner in dict.fromkeys(owners)
    ):
        return True
    # Nothing is known of the model, but no objective asks for uncorrupted `input_ids` back.
    return not names and "input_ids" in map(spelling, [*aligned.labels.steps, aligned.labels.root])


def is_causal_head(function: Function, aligned: Alignment) -> bool:
    """Whether the method belongs to a causal model and scores its logits over a vocabulary."""
    owner = function.owner
    if owner is None or models.NOT_NEXT_TOKEN_CLASS.search(owner.name):
        return False
    if models.NOT_NEXT_TOKEN_PARAMETERS & set(function.parameters):
        return False
    head = aligned.logits.root
    evidence = [
        *aligned.logits.steps,
        *head.call_chain(),
        *(objects(head.function) if isinstance(head, Call) else ()),
    ]
    parts = (part for value in evidence for part in (value, *value.inputs))
    if not any(models.VOCABULARY_NAME.search(spelling(part)) for part in parts):
        return False
    return models.CAUSAL_CLASS.search(owner.name) is not None or is_causal(owner)


def is_causal(cls: Class) -> bool:
    """Whether the class, or one that it is built from, hides the future from each position."""
    for part in _parts(cls):
        for scope in part.scopes(_MENTIONS_A_MASK.occurs_in):
            if any(_hides_the_future(value) for value in scope.values if isinstance(value, Call)):
                return True
    return False


def _hides_the_future(call: Call) -> bool:
    if called(call) in _RECURRENT:
        return "bidirectional" not in call.keywords and not call.unpacked
    is_mask = spelling(call).removesuffix("_") in models.CAUSAL_MASK_BUILDERS
    optional = any(re.search(r"causal|decoder", source_of(region.head)) for region in call.regions())
    return (is_mask and not optional) or constant(call.keywords.get("is_causal")) is True


def _parts(cls: Class) -> Iterator[Class]:
    found = lineage(cls)
    for current in found:
        yield current
        builder = current.member("__init__")
        for value in builder.scope.values if isinstance(builder, Function) and len(found) < 30 else ():
            if isinstance(value, Call) and (part := callee_class(value)):
                found += [each for each in lineage(part) if each not in found]


def users_of(cls: Class) -> list[Module]:
    """The project's files that build the class, or derive from it."""
    builds = re.compile(rf"(?<!class )\b{cls.name}(?:\.\w+)?\(|\({cls.name}\)")
    candidates = cls.module.project.modules_mentioning(cls.name, cls.module)
    return [module for module in candidates if builds.search(module.document.text) and _builds(module, cls)]


def _builds(module: Module, cls: Class) -> bool:
    if module is not cls.module and re.search(rf"\({cls.name}\):", module.document.text):
        return True
    reads = (
        value
        for scope in Trigger.words(cls.name).scopes(module)
        for value in scope.values
        if spelling(value) == cls.name
    )
    for read in reads:
        found = resolve(read)
        is_lookalike = isinstance(found, Imported) and not found.dotted.startswith(".") and called(read) is not None
        if getattr(found, "definition", cls) is cls and not is_lookalike and not _is_own_method(read, cls):
            return True
    return False


def _is_own_method(read: Value, cls: Class) -> bool:
    return read.scope.function is not None and read.scope.function.owner is cls


def shifts_labels(user: Module, model: Module) -> bool:
    """Whether a file, or one that it imports, slices anything one step ahead. The model's own file does not count."""
    modules = [user, *(module for module in imports_of(user) if module is not model)]
    return any(
        slices_ahead(value)
        for module in modules
        for scope in _MENTIONS_A_SHIFT.scopes(module)
        for value in scope.values
    )
