"""Only some ranks reach a collective, so the job hangs or mixes up its tensors.

Every rank has to make the same collective calls in the same order. That includes `barrier`, accelerate's `gather` and
Lightning's `log(sync_dist=True)`, also inside a helper. A forward pass through FSDP is one. So is one through DDP, if
the model has buffers such as those of batch norm: to validate on rank 0 alone, call `model.module`.

A call with a group of its own is not reported, and nor is one that the other ranks make in another branch.

## Bad

```python
import torch.distributed as dist

def report(loss):
    if dist.get_rank() == 0:
        dist.all_reduce(loss)
        print(loss)
```

## Good

```python
import torch.distributed as dist

def report(loss):
    dist.all_reduce(loss)
    if dist.get_rank() == 0:
        print(loss)
```
"""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from trainlint.api import (
    COLLECTIVES,
    WRAPS,
    Call,
    File,
    RanksPart,
    Region,
    Report,
    ShowsInARun,
    Timeline,
    Value,
    called,
    candidates,
    collective,
    constant,
    names,
    objects,
    opposite,
    origin,
    ranks,
    reach_of,
    reachable,
    rule,
    runs_before,
    side_of,
    spelling,
    tests_for_several_processes,
    timelines_of,
    wrappings,
)

CURE = "so the job hangs; make the call on every rank"


@rule("error")
def check(file: File) -> Iterator[Report]:
    if not (tested := file.words_like(names.TELLS_RANKS_APART)):
        return
    for walk in file.walks_under(tested, COLLECTIVES):
        found = [(call, name) for call in walk.calls() if (name := collective(call)) and reachable(call)]
        for call, name in found:
            if (guard := _guard(call)) and guard.head.scope.module is file.module:
                if not any(_is_its_partner(other, guard) for other, kind in found if kind == name):
                    yield _report(call, guard, f"only some ranks reach `{name}`, {CURE}", dict(found))
            elif _is_for_the_main_rank(call):
                yield Report(
                    call, f"only the main rank reaches `{name}`, {CURE}", claim=ShowsInARun("collective-mismatch")
                )
    for timeline in timelines_of(file.module):
        yield from (each for each in _forward_passes(timeline) if each.at.scope.module is file.module)


def _report(call: Value, guard: Region, message: str, others: Iterable[Value] = ()) -> Report:
    at = next(site for site in call.call_chain() if site.scope is guard.head.scope)
    related = [(guard.head, "this tells the ranks apart"), (call, "the collective")]
    return Report(at, message, related, claim=RanksPart(call, guard.head, tuple(others)))


def _guard(call: Value) -> Region | None:
    """The branch on the rank, where nothing inside it may skip the call in a distributed run."""
    guard = next(filter(side_of, call.regions()), None)
    inside = takewhile(lambda each: each != guard, call.regions()) if guard else ()
    return (
        guard
        if all(each.kind in ("loop", "with") or tests_for_several_processes(each.head) for each in inside)
        else None
    )


def _is_its_partner(other: Value, guard: Region) -> bool:
    theirs = [each for each in other.regions() if side_of(each) or each.head is guard.head]
    return any(
        side_of(each) == opposite(side_of(guard)) or (each.head is guard.head and each != guard) for each in theirs
    )


def _is_for_the_main_rank(call: Value) -> bool:
    function = call.scope.function
    is_plain = all(each.kind in ("loop", "with") or tests_for_several_processes(each.head) for each in call.regions())
    return is_plain and function is not None and not ranks.MAIN_DECORATORS.isdisjoint(function.decorators)


def _forward_passes(timeline: Timeline) -> Iterator[Report]:
    for effect in timeline.of("call") if timeline.reach.leading_to(WRAPS) else ():
        model = effect.subject
        found = wrappings(model) if model and effect.value.inputs[1:] and not called(effect.value) else []
        guard = _guard(effect.value) if found else None
        if not (model and guard and found) or any(each.unwrapped_at for each in found) or not reachable(effect.value):
            continue
        if any(
            _is_its_partner(each.value, guard)
            for each in timeline.of("call")
            if each.subject and wrappings(each.subject)
        ):
            continue
        wrapper = found[0].wrapper
        if called(wrapper) == ranks.SHARDED_WRAPPER:
            yield _report(effect.value, guard, f"only some ranks run this pass, which FSDP makes a collective, {CURE}")
        elif _shares_buffers(wrapper, model) and _meets_another(effect.value, timeline):
            message = "only some ranks run this pass, in which DDP broadcasts buffers, so the job hangs; call `.module`"
            yield _report(effect.value, guard, message)


def _shares_buffers(wrapper: Call, model: Value) -> bool:
    if wrapper.unpacked or (
        "broadcast_buffers" in wrapper.keywords and constant(wrapper.keywords["broadcast_buffers"]) is not True
    ):
        return False
    is_listed = any(ranks.MODELS_WITH_BUFFERS.match(called(each) or "") for each in objects(model))
    given = (part for each in objects(model) for part in each.inputs[1:])
    is_listed |= any(spelling(origin(each)) in ranks.HAS_BUFFERS for each in given)
    return is_listed or any(reach_of(each.of).calling(*ranks.HAS_BUFFERS) for each in candidates(model))


def _meets_another(forward: Value, timeline: Timeline) -> bool:
    """Otherwise its broadcast pairs up with that of the other ranks' next pass."""
    calls = timeline.widened(COLLECTIVES).calls()
    return any(collective(each) and runs_before(forward, each) and not _guard(each) for each in calls)
