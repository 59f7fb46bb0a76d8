"""Claims about differences that are small beside the values: positions that collide, an average that stalls."""

from __future__ import annotations

from typing import Any

import torch

from . import repro
from .machine import Machine
from .slices import Request, Slice, Trial, dtype_of

POSITIONS = 4096
UPDATES = 1000


def _inputs(sliced: Slice, precision: str, device: str, values: dict[str, torch.Tensor]) -> dict[str, Any]:
    """By role."""
    found: dict[str, Any] = {}
    for each in sliced.inputs:
        dtype = dtype_of(each, precision)
        found[each["name"]] = (
            dtype if each["role"] == "dtype" else values.get(each["role"], values["values"]).to(device, dtype)
        )
    return found


def collisions(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    inputs = _inputs(sliced, precision, machine.device, {"positions": torch.arange(POSITIONS), "values": torch.ones(1)})
    with machine.running(precision):
        result = sliced.function(POSITIONS=POSITIONS, SHAPE=(1,))(**inputs)["result"].flatten()
    equal = (result[1:] == result[:-1]).nonzero()
    if len(result) < 2 or len(equal) == len(result) - 1:
        return Trial("inconclusive", None, "the result does not depend on the position")
    if not len(equal):
        return Trial("dismissed", None, f"{len(result)} positions stay distinct")
    small = {
        name: f"torch.arange({POSITIONS}).to({each.dtype})" if getattr(each, "shape", None) == (POSITIONS,) else each
        for name, each in inputs.items()
    }
    ending = [
        f"POSITIONS = {POSITIONS}",
        *repro.call(small, precision, machine.device, (1,)),
        "distinct = len(out['result'].unique())",
    ]
    ending.append(f"assert distinct == {len(result)}, f'{len(result)} positions give {{distinct}} values'")
    witness = (
        f"positions {int(equal[0])} and {int(equal[0]) + 1} are equal; {len(result)} give {len(result) - len(equal)} "
        "values"
    )
    return Trial("confirmed", witness, "positions collide", repro=repro.script(sliced, ending))


def stalling(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    inputs = _inputs(sliced, precision, machine.device, {"state": torch.ones(1), "values": torch.full((1,), 2.0)})
    (state,) = (each["name"] for each in sliced.with_role("state"))
    exact: dict[str, Any] = {
        name: torch.float64 if isinstance(each, torch.dtype) else each.double() for name, each in inputs.items()
    }
    ends: list[float] = []
    for function, given in ((sliced.function(), dict(inputs)), (sliced.in_float64().function(), exact)):
        for _ in range(UPDATES):
            given[state] = function(**given)["result"]
        ends.append(float(given[state].item()))
    if abs(ends[0] - ends[1]) <= 0.2 * abs(ends[1] - 1):
        return Trial("dismissed", None, "the average follows its float64 twin")
    ending = [
        *repro.call(inputs, "fp32", machine.device, (1,))[:-1],
        f"for _ in range({UPDATES}):",
        f"    {state} = sliced({', '.join(inputs)})['result']",
    ]
    ending.append(
        f"assert abs(float({state}) - {ends[1]:.4g}) < 0.05, f'the average is {{float({state})}}, not {ends[1]:.4g}'"
    )
    witness = f"{UPDATES} updates from 1 towards 2 give {ends[0]:.4g}, expected {ends[1]:.4g}"
    return Trial("confirmed", witness, "the average stalls", repro=repro.script(sliced, ending))
