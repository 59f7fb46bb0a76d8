"""Evidence that a model predicts the next token."""

from __future__ import annotations

from collections.abc import Iterator

from trainlint.facts.guards import conditions, ingredients
from trainlint.facts.tokens import Alignment, fed_into, slices_ahead
from trainlint.graph.definitions import Class, Function, Module, scopes_of
from trainlint.graph.values import Call, spelling
from trainlint.index.uses import LATE_SLICE
from trainlint.library import models, names
from trainlint.program.classes import lineage
from trainlint.program.constants import constant
from trainlint.program.imports import imports_of
from trainlint.program.instances import callee_class, objects
from trainlint.program.naming import is_named
from trainlint.program.origins import called
from trainlint.program.references import parts_mentioning, references, users
from trainlint.source.words import words

_MAY_HIDE_THE_FUTURE = models.CAUSAL_MASK_BUILDERS | words("tril_ triu_ is_causal LSTM GRU")
_RECURRENT = ("torch.nn.LSTM", "torch.nn.GRU")


def feeds_a_causal_model(aligned: Alignment) -> bool:
    """For labels that are the model's input: an autoencoder or a masked LM does that on purpose."""
    owners = [
        site.scope.function.owner for layer in aligned.layers for site in layer.call_chain() if site.scope.function
    ]
    built = [each for layer in aligned.layers for each in objects(layer.function)]
    classes = [*(owner.name for owner in owners if owner), *filter(None, map(called, built))]
    if any(map(models.NOT_NEXT_TOKEN_CLASS.search, classes)):
        return False
    if any(map(models.CAUSAL_CLASS.search, classes)) or any(
        owner and is_causal(owner) for owner in dict.fromkeys(owners)
    ):
        return True
    # Nothing is known of the model, but no objective asks for uncorrupted `input_ids` back.
    return not classes and "input_ids" in map(spelling, [*aligned.labels.steps, aligned.labels.root])


def causal_model_behind(aligned: Alignment) -> str | None:
    """The name of its class, where the logits are seen to be a causal language model's."""
    for value in (*aligned.logits.steps, aligned.logits.root):
        for function in (site.scope.function for site in value.call_chain()):
            if function and function.owner and function.name == "forward" and is_causal_head(function, aligned):
                return function.owner.name
    loaded = (
        called(each) or "" for _, layers in fed_into(aligned.logits.root) for each in objects(layers[-1].function)
    )
    return next((name.split(".")[1] for name in loaded if models.CAUSAL_CLASS.search(name) and "." in name), None)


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
    if not any(is_named(part, names.VOCABULARY) for part in parts):
        return False
    return models.CAUSAL_CLASS.search(owner.name) is not None or is_causal(owner)


def is_causal(cls: Class) -> bool:
    """Whether the class, or one that it is built from, hides the future from each position."""
    for part in _parts(cls):
        for scope in scopes_of(each for each in part.parts if each.piece.uses.mentions(_MAY_HIDE_THE_FUTURE)):
            if any(_hides_the_future(value) for value in scope.values if isinstance(value, Call)):
                return True
    return False


def _hides_the_future(call: Call) -> bool:
    if called(call) in _RECURRENT:
        return "bidirectional" not in call.keywords and not call.unpacked
    is_mask = spelling(call).removesuffix("_") in models.CAUSAL_MASK_BUILDERS
    optional = any(
        is_named(part, names.CAUSAL_OPTION) for _, head in conditions(call) for part in ingredients(head, limit=10)
    )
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
    return list(dict.fromkeys(part.module for part in users(cls) if part.owner is not cls))


def may_be_fed_shifted(model: Class) -> bool:
    """Whether a function beside the class shifts tokens for some model that it is given."""
    functions = (each for each in model.module.definitions() if isinstance(each, Function))
    feeding = [each for each in functions if LATE_SLICE in each.piece.uses.words and references(each).calls_an_object]
    return any(slices_ahead(value) for scope in scopes_of(feeding) for value in scope.values)


def shifts_labels(user: Module, model: Module) -> bool:
    """Whether a file, or one that it imports, slices anything one step ahead. The model's own file does not count."""
    modules = [user, *(module for module in imports_of(user) if module is not model)]
    return any(
        slices_ahead(value)
        for module in modules
        for scope in scopes_of(parts_mentioning(module, frozenset([LATE_SLICE, "roll"])))
        for value in scope.values
    )
