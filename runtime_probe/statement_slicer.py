"""Single statements of the user's, run on a stand-in: a discarded result, a misspelt attribute."""

from __future__ import annotations

from typing import Any

from trainlint.api import UNKNOWN, AttributeStore, Misbehaves, Operation, api, constant, named_dtype, operation_at

from .program import Program, literal
from .spelling import write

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
    program.lines += ["x = torch.randn(1, 8, 8)", "before = x.clone()"]
    _run(program, found)
    return program.finish(observation="(x.dtype == before.dtype and torch.equal(x, before), 'the tensor is as it was')")


def _run(program: Program, found: Operation) -> str:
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
    return write(program, found, operands, rest.get(found.name, []), "result")


def _attribute(program: Program, store: AttributeStore) -> dict[str, Any]:
    if api(store.base):
        flags = (
            "[getattr(torch.backends.cudnn, flag) for flag in ('enabled', 'benchmark', 'deterministic', 'allow_tf32')]"
        )
        program.lines += [
            f"before = {flags}",
            f"setattr(torch.backends.cudnn, {store.name!r}, {literal(constant(store.value) is not False)})",
        ]
        return program.finish(observation=f"({flags} == before, 'no flag of cuDNN changed')")
    wanted = constant(store.value) is True
    program.lines += [
        f"weight = torch.ones(1, requires_grad={not wanted})",
        f"setattr(weight, {store.name!r}, {wanted})",
    ]
    return program.finish(observation=f"(weight.requires_grad != {wanted}, 'requires_grad is as it was')")
