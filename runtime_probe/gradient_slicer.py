"""Slices for claims about where a loss sends its gradient.

Losses and conversions to Python run as they are written, and so does the masking of labels. Each row is one sample.
"""

from __future__ import annotations

from collections.abc import Sequence

from trainlint.api import (
    LOSSES,
    UNKNOWN,
    Items,
    Operation,
    Value,
    called,
    chain_of,
    constant,
    given_name,
    identity,
    is_mask,
    known,
    names,
    number,
    operation,
    operation_at,
    origin,
    plain,
    source_of,
    spelling,
    words,
)

from .dependence import sources
from .numeric_slicer import NumericSlicer
from .patterns import LOGICAL, flag_operands, selector
from .program import literal
from .spelling import write

IGNORED = -100
_AS_WRITTEN = words("item numpy from_numpy tensor sum mean cpu")
_KEEP_LABELS = known.SAME_ELEMENTS | words("masked_fill where setitem")
_LABELS = (0, 1, IGNORED)


class GradientSlicer(NumericSlicer):
    def source(self, prediction: Value, mask: Value) -> str:
        """Makes an input of the prediction, from before a mask is put on it or selects its rows."""
        for view in _views(prediction):
            if selector(view):
                prediction = view.input
        masked = operation(plain(prediction), "mul", "masked_fill")
        sides = [masked.input, masked.get("other") or masked["mask"]] if masked else []
        unmasked = [each for each in sides if not is_mask(each)]
        value = unmasked[0] if len(unmasked) == 1 else prediction
        self.opaque.add(identity(value))
        of_mask = set(map(identity, sources(mask)))
        for view in filter(None, (operation(each, *known.LAYOUT) for each in sources(value))):
            if (index := view.get("index") or view.get("mask")) and of_mask & set(map(identity, sources(index))):
                self._doubt_freedom(value)
        return self.tensor(value)

    def _compute(self, value: Value, source: Value, role: str) -> str:
        found = operation_at(source)
        if found and role == "classes" and found.name in _KEEP_LABELS and self._can_run(found):
            return self._labels(found)
        if found and role == "mask" and found.name in known.COMPARISONS and (bound := self._bound(found)) is not None:
            return self.step(found, {"input": self.tensor(found.input, role), "other": literal(bound)})
        if found and role == "mask" and not flag_operands(found):
            return self._free(value, role)
        return super()._compute(value, source, role)

    def _labels(self, found: Operation) -> str:
        if found.name in known.SAME_ELEMENTS:
            return self.step(found, {}, "classes")
        # Before the condition, which may well read the same labels.
        sides = [name for name in ("input", "other") if name in found.operands and number(found[name]) is None]
        return self.step(found, {name: self.tensor(found[name], "classes") for name in sides})

    def _bound(self, comparison: Operation) -> float | None:
        """What the labels or flags are compared with, among the few values that they take here."""
        other = comparison["other"]
        if (exact := number(other)) in _LABELS:
            return exact
        if comparison.name not in ("eq", "ne") or operation_at(origin(other)):
            return None
        bound = IGNORED if names.IGNORED_LABEL.search(spelling(other)) else 1
        self.program.assume(f"`{source_of(other)}` stands for the label {bound}")
        return bound

    def _operand(self, found: Operation, name: str, operand: Value, role: str) -> str:
        return self._condition(operand) if found.name in LOGICAL else super()._operand(found, name, operand, role)

    def _condition(self, operand: Value) -> str:
        return f"{self.tensor(operand, 'mask')}.bool()"

    def _seen_through(self, view: Value, whole: Value, role: str) -> str:
        if (found := operation(view)) and (mask := selector(found)):
            return self.program.let("selected", f"{self.tensor(whole, role)}[{self._condition(mask)}.flatten()]")
        return super()._seen_through(view, whole, role)

    def _lines_up(self, view: Value, whole: Value) -> bool:
        return not self._picks_elements(view)

    def _special(self, found: Operation, role: str) -> str | None:
        hint = given_name(found.value) or found.name
        if found.name in LOSSES:
            has_labels = found.name in known.TOKEN_LOSSES
            target = f"{self.tensor(found['target'], 'classes')}.flatten()" if has_labels else None
            if not has_labels and any(map(selector, _views(found["target"]))):
                target = self.tensor(found["target"])
            reduction = constant(found.get("reduction"))
            return self._loss(found, hint, "mean" if reduction is UNKNOWN else reduction, target, "values")
        if found.name in _AS_WRITTEN:
            return write(self.program, found, {next(iter(found.operands)): self.tensor(found.input)}, [], hint)
        return super()._special(found, role)

    def _other(self, value: Value, source: Value, found: Operation | None) -> str | None:
        if isinstance(source, Items):
            return self._list(source.items)
        if found and found.name == "comprehension":
            return self._list([found.input])
        if called(source) in ("builtins.float", "builtins.sum"):
            return f"{spelling(source)}({self.tensor(source.inputs[1])})"
        return None

    def _list(self, items: Sequence[Value]) -> str:
        return f"[{', '.join(map(self.tensor, items))}]"


def _views(value: Value) -> list[Operation]:
    """The operations that lead to the value and change no element, the last first."""
    steps = map(operation_at, chain_of(value, known.SAME_ELEMENTS))
    return [step for step in steps if step and step.name in known.SAME_ELEMENTS]
