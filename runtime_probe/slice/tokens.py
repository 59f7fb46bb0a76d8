"""Slices for claims about which token a position is trained towards. Here, layout is everything."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from trainlint.api import (
    SYMBOLS,
    UNKNOWN,
    Alignment,
    Attribute,
    Element,
    Items,
    Miscounts,
    Operation,
    Operator,
    Track,
    Value,
    constant,
    given_name,
    identity,
    known,
    operation,
    operation_at,
    origin,
    sample_field,
    source_of,
    spelling,
    words,
)

from .program import CannotSlice, Program, literal
from .spelling import written

_NO_BEARING = (
    (known.COPIES - {"contiguous"}) | known.CASTS | known.WRAPPERS | words("div mul dropout setitem masked_fill where")
)


class TokenSlicer:
    def __init__(self) -> None:
        self.program = Program()
        self._variables: dict[Hashable, str] = {}

    def slice(self, loss: Operation, aligned: Alignment) -> dict[str, Any]:
        program = self.program
        tokens = program.input("tokens", "tokens", source_of(aligned.labels.root), batched=not _batches(aligned.labels))
        labels = self._run(aligned.labels, tokens)
        fed = self._run(aligned.inputs, tokens) if aligned.inputs else tokens
        if not aligned.inputs:
            program.assume(f"`{source_of(aligned.labels.root)}` is given the input tokens, as no caller shifts them")
        if _batches(aligned.labels) and not (aligned.inputs and _batches(aligned.inputs)):
            fed = self._batched(fed)
        program.assume("the model gives one row of logits for each input token")
        logits = program.let("logits", f"stand_in({fed})")
        operands = {"input": self._run(aligned.logits, logits), "target": f"moved({labels})"}
        if (ignored := constant(loss.get("ignore_index"))) is not UNKNOWN:
            operands["ignore_index"] = literal(ignored)
        return program.as_function(loss=written(loss, operands, []), logits=logits, fed=fed)

    def slice_labels(self, claim: Miscounts) -> dict[str, Any]:
        """The user's labels, with a loss that stands in for the one that they are handed to."""
        program = self.program
        tokens = program.input("tokens", "tokens", source_of(claim.labels.root), batched=not _batches(claim.labels))
        labels = self._run(claim.labels, tokens)
        fed = self._run(claim.inputs, tokens) if claim.inputs else tokens
        if claim.shift:
            program.assume("the library's loss shifts the labels as transformers' does")
        labels = program.let(
            "targets", f"{labels}.reshape(len({fed}) if {fed}.dim() > 1 else 1, -1)[:, {claim.shift}:]"
        )
        fed = program.let("fed", f"{fed}.reshape(len({labels}), -1)[:, : {labels}.size(1)].repeat(2, 1)")
        logits = program.let("logits", f"stand_in({fed})")
        loss = f"torch.nn.functional.cross_entropy({logits}.transpose(1, 2), moved({labels}).repeat(2, 1))"
        return program.as_function(loss=loss, logits=logits, fed=fed)

    def _run(self, track: Track, code: str) -> str:
        self._variables[identity(track.root)] = code
        for value in reversed(track.steps):
            step = operation_at(value)
            if _is_batching(value):
                code = self._batched(code)
            elif isinstance(value, Attribute) and value.name == "T":
                code = f"{code}.T"
            elif step and step.name not in _NO_BEARING:
                operands = {name: code if name == "input" else self._size(each) for name, each in step.operands.items()}
                rest = [self._extent(step, each) for each in step.rest]
                code = self.program.let(given_name(value) or step.name, written(step, operands, rest))
            self._variables[identity(value)] = code
        return code

    def _batched(self, code: str) -> str:
        return self.program.let("batch", f"{code}.unsqueeze(0).repeat(2, 1)")

    def _extent(self, step: Operation, value: Value) -> str:
        """The stand-in's tensors are small, so even a size that is written out has to be found anew."""
        is_size = step.name in known.RESHAPES and type(exact := constant(value)) is int and exact > 1
        return self._unknown(value) if is_size else self._size(value)

    def _size(self, value: Value) -> str:
        """An index, an axis or a size. One that comes from elsewhere is left for the worker to find."""
        source, key = origin(value), identity(value)
        if key in self._variables:
            return self._variables[key]
        if (exact := constant(value)) is not UNKNOWN:
            return literal(exact)
        match source:
            case Items():
                return "(" + "".join(f"{self._size(item)}, " for item in source.items) + ")"
            case Operator(name="slice"):
                return f"slice({', '.join(map(self._size, source.operands))})"
            case Operator(name="add" | "sub" | "mul" | "floordiv", operands=[left, right]):
                return f"({self._size(left)} {SYMBOLS[source.name]} {self._size(right)})"
            case Element(index=int(index)) if shape := self._shape(source.whole):
                return f"{shape}[{index}]"
            case Operator(name="getitem", operands=[whole, position]) if shape := self._shape(whole):
                return f"{shape}[{self._size(position)}]"
        if shape := self._shape(source):
            return shape
        return self._unknown(value)

    def _unknown(self, value: Value) -> str:
        key = "size", identity(value)
        if key in self._variables:
            return self._variables[key]
        if sum(each["role"] == "size" for each in self.program.inputs.values()) >= 4:
            raise CannotSlice("the loss code has too many sizes that are set elsewhere")
        self._variables[key] = self.program.input(spelling(value), "size", source_of(value))
        return self._variables[key]

    def _shape(self, value: Value) -> str | None:
        source = origin(value)
        if isinstance(source, Attribute) and source.name == "shape" and identity(source.base) in self._variables:
            return f"{self._variables[identity(source.base)]}.shape"
        if (size := operation(source, "size")) and identity(size.input) in self._variables:
            return f"{self._variables[identity(size.input)]}.size({self._size(size['dim']) if size.get('dim') else ''})"
        return None


def _is_batching(value: Value) -> bool:
    return sample_field(value) is not None or operation(value, "stack") is not None


def _batches(track: Track) -> bool:
    return any(map(_is_batching, track.steps))
