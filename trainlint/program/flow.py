"""Where a value goes: into helpers, and out of a function to its callers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from trainlint.graph.memory import query
from trainlint.graph.values import (
    Attribute,
    Call,
    Choice,
    Element,
    Items,
    Name,
    Operator,
    Overwritten,
    Parameter,
    Value,
)
from trainlint.program.callers import as_called, calls_in, in_callers
from trainlint.program.calls import follow
from trainlint.program.operations import Operation, operation_at
from trainlint.program.origins import origin, resolve

MAX_STEPS = 200


class Use(NamedTuple):
    operation: Operation
    operand: str
    """Under which name the operation takes the value."""
    value: Value
    """The origin of that operand on this path. After a `return` it is the callee's twin of the last step."""
    before: Use | None

    def path(self) -> list[Use]:
        return [*(self.before.path() if self.before else []), self]


def downstream(value: Value, through: Callable[[Use], bool]) -> Iterator[Use]:
    """The operations that take the value, then those that take the result of each that passes `through`."""
    pending: list[tuple[Value, Use | None]] = [(value, None)]
    seen = {value}
    while pending and len(seen) < MAX_STEPS:
        current, before = pending.pop(0)
        for found, operand, source in uses(current):
            use = Use(found, operand, source, before)
            yield use
            if found.value not in seen and through(use):
                seen.add(found.value)
                pending.append((found.value, use))


@query(unknown=lambda _: [])
def uses(value: Value) -> list[tuple[Operation, str, Value]]:
    found = []
    for holder, source in carriers(value).items():
        for user in holder.users:
            consumers = user.users if isinstance(user, Attribute | Items) else [user]
            for consumer in filter(None, map(operation_at, consumers)):
                operands = [*consumer.operands.items(), *(("rest", operand) for operand in consumer.rest)]
                found += [
                    (consumer, name, source)
                    for name, operand in operands
                    if operand is holder or (operand is user and name == "tensors")
                ]
    return found


def carriers(value: Value, leave_function: bool = True) -> dict[Value, Value]:
    """The expressions that evaluate to the value, each with the value or the twin that it carries."""
    found = {value: value}
    pending = [value]
    while pending and len(found) < MAX_STEPS:
        current = pending.pop()
        source = found[current]
        steps = [(user, source) for user in _renamings(current, source)]
        if current in current.scope.returns:
            if current.scope.caller:
                steps.append((current.scope.caller, source))
            elif leave_function and source is value:
                steps += [(twin.scope.caller, twin) for twin in _after_returning(value) if twin.scope.caller]
        if call := current.scope.caller:
            after = call.scope.values[call.order : call.order + len(call.inputs)]
            steps += [(each, source) for each in after if type(each) is Overwritten and resolve(each) is current]
        elif leave_function and source is value and _is_left_in_a_parameter(current):
            steps += [(twin, twin) for twin in in_callers(value)]
        for step, carried in steps:
            if step not in found:
                found[step] = carried
                pending.append(step)
    return {
        holder: source for holder, source in found.items() if not isinstance(origin(holder), Items) or holder is value
    }


def _is_left_in_a_parameter(value: Value) -> bool:
    function = value.scope.function
    overwritten = function.piece.uses.overwrites if function and isinstance(value, Operator) else ()
    return any(
        value.scope.variables.get(name) is value for name in overwritten if function and name in function.parameters
    )


def _after_returning(value: Value) -> list[Value]:
    """A layer's output goes everywhere, so that is followed only within its file."""
    function = value.scope.function
    if function and function.owner and function.name == "forward":
        return as_called(value, calls_in(function.module, function))
    return in_callers(value)


def _renamings(value: Value, source: Value) -> Iterator[Value]:
    for user in value.users:
        match user:
            case Name() | Choice() | Items():
                yield user
            case Overwritten() if resolve(user) is resolve(value):
                yield user
            case Attribute() if user.target is value or user.name == "data":
                yield user
            case Element() | Operator(name="getitem") if isinstance(origin(value), Items | Choice):
                picked, wanted = origin(user), origin(source)
                if picked is wanted or (isinstance(picked, Choice) and wanted in map(origin, picked.inputs)):
                    yield user
            case Call() if user.function is not value and not operation_at(user) and (scope := follow(user)):
                yield from (each for each in scope.values if isinstance(each, Parameter) and each.argument is value)
