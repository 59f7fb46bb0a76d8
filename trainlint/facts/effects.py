"""What one step of a training loop does: backward, clip, step, zero, train, eval."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from trainlint.facts.guards import conditions, excludes
from trainlint.facts.libraries import framework_of, receiver_of
from trainlint.facts.roles import role
from trainlint.graph.scope import Scope
from trainlint.graph.values import Attribute, AttributeStore, Call, Defined, Operator, Region, Value, spelling
from trainlint.library import frameworks, names
from trainlint.library.frameworks import Framework
from trainlint.program.calls import targets
from trainlint.program.classes import is_module_class, library_bases
from trainlint.program.constants import constant
from trainlint.program.instances import candidates
from trainlint.program.naming import is_named
from trainlint.program.operations import operation_at
from trainlint.program.origins import called, origin, resolve
from trainlint.program.reach import Topic
from trainlint.source.words import words

_BY_METHOD = {"zero_grad": "zero", "unscale_": "unscale", "unscale_gradients": "unscale", "set_epoch": "set_epoch"}
CLIPS = words("clip_grad_norm_ clip_grad_value_ clip_grad_norm clip_gradients")
BACKWARDS = words("backward manual_backward")
EFFECTS = Topic(
    BACKWARDS | CLIPS | words("step train eval DistributedSampler grad training") | frozenset(_BY_METHOD),
    words("grad"),
)


@dataclass(eq=False)
class Effect:
    kind: str
    """backward, step, zero, clip, unscale, update, schedule, train, eval, set_epoch, or call for any other."""
    value: Value
    subject: Value | None
    """The loss, the optimizer, the model or the function that is called."""
    index: int = 0
    through: Value | None = None
    """The scaler, the accelerator or the engine that does it."""
    is_scaled: bool = False

    @cached_property
    def loops(self) -> list[Value]:
        """By their heads, innermost first. For a framework's loop, the first value of the hook that it calls."""
        found = [region.head for region in self.value.regions() if region.kind == "loop"]
        *_, outermost_call = self.value.call_chain()
        return [*found, *outermost_call.scope.values[:1]] if is_per_batch_hook(outermost_call.scope) else found

    def excludes(self, other: Effect) -> bool:
        return excludes(self.value, other.value)

    def implied_by(self, other: Effect) -> bool:
        """Whether this one runs whenever the other does."""
        return conditions(self.value) <= conditions(other.value)

    @property
    def is_deferred(self) -> bool:
        """Whether it lies in a generator or a callback, and so runs at other times than its place says."""
        scopes = (site.scope for site in self.value.call_chain())
        return any(each.is_generator or (each.caller and not targets(each.caller)) for each in scopes)

    def period(self) -> tuple[Region, Value] | None:
        """The branch and the `n`, where it runs under a test like `step % n == 0` within its innermost loop."""
        for region in takewhile(lambda each: each.kind != "loop", self.value.regions()):
            if region.kind != "with" and (length := modulus(region.head)):
                return region, length
        return None

    def leaves(self, loop: Value) -> bool:
        """Whether its branch goes on to end the loop."""
        inside = takewhile(lambda each: each.head is not loop, self.value.regions())
        return any(region in loop.scope.exits and region.kind != "with" for region in _last_branch(inside))


def _last_branch(regions: Iterable[Region]) -> list[Region]:
    """A `break` in an inner loop ends only that one."""
    listed = list(regions)
    loops = [index for index, region in enumerate(listed) if region.kind == "loop"]
    return listed[loops[-1] + 1 :] if loops else listed


def is_per_batch_hook(scope: Scope) -> bool:
    function = scope.function
    owner = function.owner if function and function.name == frameworks.PER_BATCH_HOOK else None
    return owner is not None and "lightning.LightningModule" in library_bases(owner)


def modulus(condition: Value, depth: int = 0) -> Value | None:
    test = origin(condition)
    if not isinstance(test, Operator) or depth > 4:
        return None
    if test.name == "mod":
        return test.operands[1]
    return next(filter(None, (modulus(each, depth + 1) for each in test.operands)), None)


def effect_of(step: Value, is_followed: bool) -> Effect | None:
    """A method of the project's own is known by what it does, unless it overrides torch's."""
    if isinstance(step, AttributeStore):
        if step.name == "training":
            return Effect("eval" if constant(step.value) is False else "train", step, step.base)
        return Effect("zero", step, None) if step.name == "grad" else None
    if not isinstance(step, Call):
        return None
    name = spelling(step) if isinstance(step.function, Attribute) else (called(step) or "").rpartition(".")[2]
    receiver = step.function.base if isinstance(step.function, Attribute) else None
    found = None
    if receiver and name in ("train", "eval") and len(step.inputs) <= 2:
        if not is_followed or any(is_module_class(each.of) for each in candidates(receiver)):
            is_eval = name == "eval" or constant(step.argument(0, "mode")) is False
            found = Effect("eval" if is_eval else "train", step, receiver)
    elif name in CLIPS and not is_followed:
        by_torch = (called(step) or "").startswith("torch.")
        found = Effect("clip", step, None, through=None if by_torch else receiver or step.function)
    elif receiver and (not is_followed or (name in ("step", "zero_grad") and role(receiver) == "optimizer")):
        found = _of_method(step, name, receiver)
    return found or Effect("call", step, step.function)


def _of_method(call: Call, name: str, receiver: Value) -> Effect | None:
    if name in BACKWARDS:
        return _backward(call, receiver)
    if name == "step":
        return _step(call, receiver)
    if name == "update" and role(receiver) == "scaler":
        return Effect("update", call, receiver)
    if name == "zero_" and "grad" in (spelling(receiver), spelling(getattr(receiver, "base", receiver))):
        return Effect("zero", call, None)
    return Effect(_BY_METHOD[name], call, receiver) if name in _BY_METHOD else None


def _backward(call: Call, receiver: Value) -> Effect:
    if called(call) == "torch.autograd.backward":
        return Effect("backward", call, call.argument(0, "tensors"))
    source = origin(receiver)
    is_a_loss = (
        operation_at(source) or is_named(receiver, names.LOSS) or (isinstance(source, Call) and not called(source))
    )
    if call.arguments and (framework_of(receiver) or not is_a_loss or candidates(receiver)):
        return Effect("backward", call, call.arguments[0], through=receiver)
    if isinstance(source, Call) and (scaler := receiver_of(source, "scale")):
        return Effect("backward", call, source.argument(0), through=scaler, is_scaled=True)
    return Effect("backward", call, receiver)


def _step(call: Call, receiver: Value) -> Effect | None:
    """Where nothing says what the receiver is, the timeline decides by what is done with it."""
    given = call.argument(0, "optimizer", "closure")
    is_bare = len(call.inputs) == 1 or (given is not None and isinstance(resolve(given), Defined))
    match role(receiver):
        case "scaler":
            return Effect("step", call, given, through=receiver, is_scaled=True)
        case "scheduler" if len(call.inputs) == 1:
            return Effect("schedule", call, receiver)
        case "optimizer" | None if is_bare:
            return Effect("step", call, receiver)
    return None


def frameworks_behind(passes: Iterable[Effect]) -> Iterator[Framework]:
    """Those that run the backward passes."""
    return (found[1] for each in passes if each.through and (found := framework_of(each.through)))
