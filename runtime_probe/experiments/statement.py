"""Single statements of the user's, run on a stand-in: a discarded result, a misspelt attribute."""

from __future__ import annotations

from typing import Any

from trainlint.api import UNKNOWN, AttributeStore, Misbehaves, Operation, api, constant, named_dtype, operation_at

from ..slice.program import Program, literal
from ..slice.spelling import written

_STAND_INS = {
    "mask": "x > 0",
    "dim": "0",
    "dim0": "0",
    "dim1": "1",
    "min": "0.0",
    "max": "0.0",
}


def misbehaves(claim: Misbehaves) -> dict[str, Any]:
    program, statement = Program(), claim.statement
    if isinstance(statement, AttributeStore):
        return _attribute(program, statement)
    found = operation_at(statement)
    assert found
    program.let("x", "torch.randn(1, 8, 8)")
    program.let("before", "x.clone()")
    result = program.let("result", _on_a_stand_in(found))
    same = "({0}.dtype == before.dtype and torch.equal({0}, before))".format
    return program.as_function(fails=same("x"), control=f"not {same(result)}", what="'the tensor is as it was'")


def _on_a_stand_in(found: Operation) -> str:
    operands = {
        name: "x"
        if name == "input"
        else (
            literal(exact)
            if (exact := constant(operand)) is not UNKNOWN and not name.startswith("dim")
            else _STAND_INS.get(name, "2.0")
        )
        for name, operand in found.operands.items()
        if name != "dtype"
    }
    rest = {
        "view": ["-1"],
        "reshape": ["-1"],
        "permute": ["2", "1", "0"],
        "to": [f"torch.{next(filter(None, map(named_dtype, found.rest)), 'float64')}"],
    }
    return written(found, operands, rest.get(found.name, [])).replace("copied(x)", "x")


def _attribute(program: Program, store: AttributeStore) -> dict[str, Any]:
    """The control makes the same store under each name that the object knows."""
    real: tuple[str, ...]
    if api(store.base):
        holder, real, value = "torch.backends.cudnn", ("benchmark", "deterministic"), constant(store.value) is not False
    else:
        holder, real, value = "torch.ones(1)", ("requires_grad",), constant(store.value) is True
    holder = program.let("holder", holder)
    reset, state = (
        f"[setattr({holder}, each, {not value}) for each in {real}]",
        f"[getattr({holder}, each) for each in {real}]",
    )
    program.let("reset", reset)
    program.let("store", f"setattr({holder}, {store.name!r}, {value})")
    fails = program.let("unchanged", f"{value} not in {state}")
    program.let("known_store", f"setattr({holder}, {real[0]!r}, {value})")
    control = program.let("changed", f"{value} in {state}")
    program.let("restored", f"[setattr({holder}, each, False) for each in {real}]")
    return program.as_function(fails=fails, control=control, what=repr(f"{' and '.join(real)} did not change"))
