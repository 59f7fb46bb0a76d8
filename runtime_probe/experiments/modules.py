"""The user's constructor, cast or forward pass, on a real module."""

from __future__ import annotations

from trainlint.api import (
    Attribute,
    DropsInEval,
    Function,
    HalfStepFails,
    Name,
    Parameter,
    Topic,
    Unregistered,
    Value,
    called,
    class_member,
    layers,
    operation_at,
    resolve,
    same_object,
    source_of,
    spelling,
    words,
)

from ..slice.excerpt.plan import LIBRARY, Plan
from ..slice.program import CannotSlice


def registration(claim: Unregistered) -> Plan:
    layer = resolve(claim.layer) if called(resolve(claim.layer)) else claim.layer
    is_torch = (called(layer) or "").startswith("torch.nn.")
    return Plan(
        "Registration()",
        {"layer": layer, "container": claim.container},
        {} if is_torch else {layer: "scene.layer()"},
        on_a_module,
        builds_layers=True,
        topic=Topic(words("add_module register_module register_parameter setattr"), words("nn") | layers.CONTAINERS),
        assumptions=[] if is_torch else [f"a linear layer stands in for `{source_of(layer)}`"],
    )


def dropout(claim: DropsInEval) -> Plan:
    found, method = operation_at(claim.call), claim.call.scope.function
    if found is None or not method or not method.owner:
        raise CannotSlice(f"`{source_of(claim.call.function)}` is not known to be pure")
    stand_ins = dict.fromkeys(("input", "query", "key", "value"), "scene.tensor")
    stand_ins |= {"p": "{}", "dropout_p": "{}", "attn_mask": "None", "scale": "None"}
    replaced = {operand: stand_ins.get(name, "False") for name, operand in found.operands.items()}
    replaced[claim.call.function] = f"scene.dropping({LIBRARY}.torch.nn.functional.{found.name})"
    switch = class_member(method.owner, "train")
    if isinstance(switch, Function):
        modes = (each for each in switch.scope.values if isinstance(each, Name) and each.name in switch.parameters[1:2])
        replaced |= dict.fromkeys(modes, "scene.module.training")
    return Plan(
        "Dropout()",
        {"dropout": claim.call},
        replaced,
        on_a_module,
        before=[switch.scope] if isinstance(switch, Function) else [],
        topic=Topic(frozenset(), words("training")),
        assumptions=["a rate that is set elsewhere is not 0"],
    )


def half_step(claim: HalfStepFails) -> Plan:
    cast, optimizer = claim.cast.function, claim.optimizer
    assert isinstance(cast, Attribute)
    return Plan(
        "HalfStep()",
        {"cast": claim.cast, "optimizer": optimizer},
        {optimizer.function: f"scene.optimizer({LIBRARY}.{called(optimizer)})", cast.base: "scene.model"},
        lambda value: "scene.model" if isinstance(value, Name | Attribute) and same_object(value, claim.cast) else None,
        assumptions=["a linear layer stands in for the model"],
    )


def on_a_module(value: Value) -> str | None:
    source = resolve(value) if isinstance(value, Name) else None
    method = source.scope.function if isinstance(source, Parameter) else None
    return "scene.module" if source and method and spelling(source) == method.receiver else None
