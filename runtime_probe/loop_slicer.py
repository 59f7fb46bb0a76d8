"""The user's training loop, with its order, branches and nesting, around a tiny stand-in model."""

from __future__ import annotations

from typing import Any

from trainlint.analysis.constants import constant
from trainlint.analysis.effects import Effect, modulus
from trainlint.analysis.guards import conditions
from trainlint.analysis.modes import feeds
from trainlint.analysis.objects import role, same_object
from trainlint.analysis.origin import called, origin
from trainlint.analysis.training import autocast_dtype
from trainlint.analysis.values import Call, Operator, Region, Value, source_of
from trainlint.claims import LoopDeparts

from .program import Program

TURNS = 4
_STATEMENTS = {
    "zero": "run.optimizer.zero_grad()",
    "clip": "torch.nn.utils.clip_grad_norm_(run.model.parameters(), run.max_norm)",
    "unscale": "run.scaler.unscale_(run.optimizer)",
    "update": "run.scaler.update()",
    "schedule": "run.scheduler.step()",
    "train": "run.model.train()",
    "eval": "run.model.eval()",
}


class LoopSlicer:
    def __init__(self, claim: LoopDeparts) -> None:
        self.claim = claim
        self.program = Program()
        self._open: list[Region] = []
        self._base = 0
        self._needed = {condition for effect in claim.effects for condition in conditions(effect.value)}
        self._step, self._backward = (self._one(kind) for kind in ("step", "backward"))

    def _one(self, kind: str) -> Effect | None:
        """The claim's own effect of that kind, or else one that goes with the claim's."""
        fitting = (each for each in self.claim.timeline.of(kind) if not any(map(each.excludes, self.claim.effects)))
        return next((each for each in (*self.claim.effects, *fitting) if each.kind == kind), None)

    def slice(self) -> dict[str, Any]:
        claim, program = self.claim, self.program
        effects = [effect for effect in claim.timeline.effects if self._bears_on_claim(effect)]
        is_scaled = any(effect.is_scaled for effect in effects)
        program.assume("a tiny model, SGD and random batches stand in for the real ones")
        program.lines.append(f"run = TinyRun(clips={any(each.kind == 'clip' for each in effects)})")
        if claim.aspect == "modes" and claim.kept:
            program.lines.append("run.model.eval()  # as from_pretrained leaves it")
        if not any(effect.loops for effect in claim.effects):
            program.assume("the function is called once for each batch")
            self._write(f"for turn_0 in range({TURNS}):")
            self._base = 1
        if self._backward is None:
            self._write("run.scaler.scale(run.forward()).backward()" if is_scaled else "run.forward().backward()")
        for effect in effects:
            self._enter(effect.value)
            for line in self._lines(effect, {each.kind for each in effects}):
                self._write(line)
        return program.finish(observation=f"run.observe({claim.aspect!r})")

    def _bears_on_claim(self, effect: Effect) -> bool:
        claim = self.claim
        if any(map(effect.excludes, claim.effects)) and effect not in claim.effects:
            return False
        if effect in (self._step, self._backward, *claim.effects):
            return True
        if effect.kind in ("train", "eval"):
            return claim.aspect == "modes" and same_object(effect.subject, claim.effects[0].subject)
        if effect.kind == "zero":
            is_another = (
                effect.subject
                and role(effect.subject) == "optimizer"
                and self._step
                and not same_object(effect.subject, self._step.subject)
            )
            return effect.subject is not None and not is_another
        if effect.kind == "clip":
            return (
                not effect.through
                and self._step is not None
                and effect.index < self._step.index
                and claim.aspect == "gradients"
            )
        return effect.kind in ("unscale", "update") and self._step is not None and self._step.is_scaled

    def _lines(self, effect: Effect, kinds: set[str]) -> list[str]:
        claim = self.claim
        if effect.kind == "call":
            learns = self._backward is not None and feeds(effect, self._backward)
            return [f"run.forward(learns={learns or effect is claim.effects[0]}, counts=False)"]
        if effect.kind == "backward":
            dtype = autocast_dtype(claim.kept) if claim.aspect == "underflow" and isinstance(claim.kept, Call) else None
            forward = f"loss = run.forward({f'autocast=torch.{dtype}' if dtype else ''})"
            lines = [forward, "run.scaler.scale(loss).backward()" if effect.is_scaled else "loss.backward()"]
            if claim.aspect == "graph":
                lines.append("run.kept += loss" if isinstance(claim.kept, Operator) else "run.history.append(loss)")
            return lines
        if effect.kind != "step":
            return [_STATEMENTS[effect.kind]]
        lines = ["run.scaler.step(run.optimizer)" if effect.is_scaled else "run.optimizer.step()"]
        # What is out of sight, and is not the claim, is taken to be done right.
        lines += [_STATEMENTS["update"]] * (effect.is_scaled and "update" not in kinds and claim.aspect != "update")
        return lines + [_STATEMENTS["zero"]] * ("zero" not in kinds and claim.aspect != "stale")

    def _enter(self, value: Value) -> None:
        regions = [region for region in reversed(list(value.regions())) if region.kind != "with"]
        shared = 0
        while shared < min(len(regions), len(self._open)) and regions[shared][:2] == self._open[shared][:2]:
            shared += 1
        del self._open[shared:]
        for region in regions[shared:]:
            self._write(self._header(region))
            self._open.append(region)

    def _header(self, region: Region) -> str:
        depth = sum(each.kind == "loop" for each in self._open) + self._base
        head = origin(region.head)
        if region.kind == "loop":
            count = (
                constant(head.argument(0))
                if isinstance(head, Call) and called(head) == "builtins.range" and len(head.arguments) == 1
                else None
            )
            return f"for turn_{depth} in range({min(count, TURNS) if type(count) is int else TURNS}):"
        if depth and (length := modulus(head)):
            period = min(exact, 2) if type(exact := constant(length)) is int else 2
            on_multiples = (region.kind == "if") != (isinstance(head, Operator) and head.name in ("ne", "mod"))
            return f"if (turn_{depth - 1} + 1) % {period} {'==' if on_multiples else '!='} 0:"
        if (region.kind, region.head) in self._needed:
            self.program.assume(f"`{source_of(region.head)}` is {'true' if region.kind == 'if' else 'false'}")
            return "if True:"
        is_opposed = any(head is region.head for _, head in self._needed)
        return f"if {not is_opposed and (region.kind == 'if' or not self._has_other_arm(region))}:"

    def _has_other_arm(self, region: Region) -> bool:
        return any(
            ("if", region.head) in conditions(each.value)
            for each in self.claim.timeline.effects
            if self._bears_on_claim(each)
        )

    def _write(self, line: str) -> None:
        self.program.lines.append("    " * (len(self._open) + self._base) + line)
