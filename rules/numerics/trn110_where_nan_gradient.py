"""The untaken branch of a `where` has a non-finite derivative, which makes the gradient NaN.

`where` differentiates both branches and multiplies one by 0, and `0 * inf` is NaN. So
`where(x > 0, sqrt(x), 0)` has the right value and a NaN gradient. Make the *input* of the branch
harmless, with a clamp or a second `where`; `nan_to_num` afterwards does not help.

## Bad

```python
import torch

def root(x):
    return torch.where(x > 0.01, x.sqrt(), 10 * x)
```

## Good

```python
import torch

def root(x):
    return torch.where(x > 0.01, x.clamp(min=0.01).sqrt(), 10 * x)
```
"""

from collections.abc import Iterator

from trainlint.api import (
    COMPARISONS,
    DIVISION,
    ELEMENTWISE,
    HALF_POWER,
    SAME_ELEMENTS,
    SINGULAR,
    File,
    Operation,
    Report,
    Singular,
    Value,
    constant_and_rest,
    identity,
    is_differentiated,
    is_torch,
    may_require_grad,
    operation,
    plain,
    rule,
    singular_operand,
    spellings,
    squared,
    strip,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    for where in filter(
        is_torch, file.operations_using(["where"], ["where"], [DIVISION, HALF_POWER, *spellings(*SINGULAR)])
    ):
        tested = _compared(where["condition"])
        for step in (each for name in ("input", "other") if tested for each in _steps(where[name])):
            operand = singular_operand(step) if step.name in SINGULAR else None
            # The condition shows that the author expects the operand to reach the singular point.
            if (
                operand
                and _is_made_of(operand, tested)
                and may_require_grad(operand)
                and is_differentiated(where.value)
            ):
                yield Report(
                    where.value,
                    f"where also differentiates the branch that it does not take, and {step.name} makes that gradient "
                    "NaN; clamp the branch's input",
                    related=[(step.value, "its derivative is not finite there")],
                    claim=Singular(where.value, (operand,)),
                )
                break


def _is_made_of(operand: Value, tested: set[object]) -> bool:
    """What is tested, or a difference between a power of that and a number, as in `r**2 - 1`."""
    offset, rest = constant_and_rest(plain(operand))
    sources = [operand, *(squared(term) or term for sign, term in rest if len(rest) == 1 and sign * offset < 0)]
    return any(identity(plain(each)) in tested for each in sources)


def _compared(condition: Value) -> set[object]:
    test = operation(condition, *COMPARISONS)
    return {identity(strip(side, SAME_ELEMENTS | {"abs"})) for side in test.operands.values()} if test else set()


def _steps(value: Value, depth: int = 0) -> Iterator[Operation]:
    if depth < 4 and (found := operation(value, *ELEMENTWISE)) and found.name != "where":
        yield found
        for operand in found.operands.values():
            yield from _steps(operand, depth + 1)
