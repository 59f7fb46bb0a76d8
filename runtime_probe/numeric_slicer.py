"""Adds to the elementwise slicer what has to run in another shape than the user's: reductions, losses, products."""

from __future__ import annotations

from collections.abc import Sequence

from trainlint.api import (
    LOSSES,
    Attribute,
    Element,
    Operation,
    Precision,
    Value,
    constant,
    given_name,
    identity,
    known,
    number,
    source_of,
    summed,
)

from .elementwise_slicer import REDUCTIONS, ElementwiseSlicer, is_reduction
from .patterns import holds_flags, is_pairwise
from .program import literal


class NumericSlicer(ElementwiseSlicer):
    def __init__(self, precisions: Sequence[Precision], decisions: Sequence[int]) -> None:
        super().__init__(precisions, decisions)
        self.multiplies = False
        """Whether matrix products are run, element by element."""
        self.accumulates = False
        """Whether the slice has a reduction that grows with the length of its axis."""

    def _special(self, found: Operation, role: str) -> str | None:
        """Operations that are run in another shape than the user's."""
        hint = given_name(found.value) or found.name
        if role == "mask" and found.name in known.COMPARISONS and self.reduces:
            return self._condition(found.value)
        if found.name in LOSSES:
            return self._loss(found, hint) if len(self._open) == 1 or _is_like_its_terms(found) else None
        if self.reduces and found.name in REDUCTIONS and found.library != "numpy":
            if is_pairwise(found):
                sides = f"{self.tensor(found.input)}, {self.tensor(found['dim'])}"
                return self.program.let(hint, f"torch.{found.name}imum({sides})")
            dtype = f", dtype={self._dtype(found, found['dtype'])}" if "dtype" in found.operands else ""
            return self._reduction(
                found.name, self.tensor(found.input, "mask" if holds_flags(found.input) else "values"), dtype
            )
        if not self.has_square_inputs and found.name in ("tril", "triu"):
            return self.program.let(hint, f"{self.tensor(found.input)}.where({self._condition(found.value)}, 0)")
        if self.multiplies and found.name == "arange":
            end = number(found.rest[0]) if len(found.rest) == 1 else None
            dtype = f", dtype={self._dtype(found, found['dtype'])}" if "dtype" in found.operands else ""
            return self.program.let(hint, f"torch.arange({'POSITIONS' if end is None else min(int(end), 4096)}{dtype})")
        if self.multiplies and found.name == "matmul":
            left, right = (f"{self.tensor(found[name])}[..., None, None]" for name in ("input", "other"))
            return self.program.let(hint, f"({left} @ {right}).flatten()")
        return None

    def _reduction(self, name: str, operand: str, keywords: str) -> str:
        self.is_rowwise = True
        self.accumulates |= name in ("sum", "norm", "logsumexp")
        function = {"max": "amax", "min": "amin"}.get(name, name)
        return self.program.let(name + "_of", f"{operand}.{function}(dim=-1, keepdim=True{keywords})")

    def _loss(
        self, found: Operation, hint: str, reduction: str = "none", target: str | None = None, role: str = "mask"
    ) -> str:
        """Without code for the target it is free, in the role that the loss gives it or else in this one."""
        roles = {"cross_entropy": "classes", "nll_loss": "classes", "kl_div": "probabilities"}
        self.is_rowwise |= found.name in roles
        prediction = self.tensor(found.input, "probabilities" if found.name == "kl_div" else "values")
        target = target or self._target(found["target"], roles.get(found.name, role), found.input)
        keywords = f"reduction={literal(reduction)}"
        if len(self._open) > 1 and (smoothing := number(found.get("label_smoothing"))):
            keywords += f", label_smoothing={literal(smoothing)}"
        return self.program.let(hint, f"torch.nn.functional.{found.name}({prediction}, {target}, {keywords})")

    def _target(self, target: Value, role: str, prediction: Value) -> str:
        name = self.program.input("target", role, source_of(target), dtypes=self._dtypes(prediction))
        self._latest[identity(target)] = name
        return name

    def _other(self, value: Value, source: Value, found: Operation | None) -> str | None:
        if self.reduces and not found and (terms := summed(value)):
            self.program.assume(f"`{source_of(value)}` sums along one axis")
            return self._reduction("sum", self.tensor(terms), "")
        if self.reduces and isinstance(source, Attribute | Element) and is_reduction(source.inputs[0]):
            return self.tensor(source.inputs[0])
        return None


def _is_like_its_terms(loss: Operation) -> bool:
    """Whether the loss has the range of one sample's. A sum or a weight can take it anywhere."""
    is_summed = "reduction" in loss.operands and constant(loss["reduction"]) not in ("none", "mean")
    return not is_summed and "weight" not in loss.operands
