"""`cudnn.benchmark` is on in a run that asks for determinism.

Benchmarking picks whichever convolution algorithm is fastest at that moment, and each rounds
differently, so two runs can differ even though every algorithm repeats. A seeded run that never asks
for determinism has chosen speed, and is not reported.

## Bad

```python
import torch

def set_up():
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = True
```

## Good

```python
import torch

def set_up():
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False
```
"""

from collections.abc import Iterator

from trainlint.api import (
    SWITCHES,
    AttributeStore,
    Call,
    File,
    Report,
    Rewrite,
    Topic,
    Value,
    api,
    called,
    conditions,
    constant,
    excludes,
    only_evaluates,
    rule,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    if file.run and only_evaluates(file.run):
        return
    for walk in file.walks(SWITCHES if file.run else Topic(frozenset(["benchmark"]))):
        switches = [
            each for each in walk if isinstance(each, AttributeStore) and api(each.base) == "torch.backends.cudnn"
        ]
        for request in filter(_asks_for_determinism, walk) if switches else ():
            benchmarks = [each for each in switches if each.name == "benchmark" and not excludes(each, request)]
            if benchmarks and constant((last := benchmarks[-1]).value) is True and _is_always_on(last, request):
                rewrite = Rewrite(last)
                rewrite.replace(last.value, "False")
                rewrite.require(conditions(request) == conditions(last))
                yield Report(
                    last,
                    "benchmarking picks algorithms by their timing, which undoes the determinism that the run asks "
                    "for; turn it off",
                    related=[(request, "determinism is asked for here")],
                    fix=rewrite.fix("turn benchmarking off"),
                )


def _asks_for_determinism(step: Value) -> bool:
    if isinstance(step, AttributeStore):
        return (
            step.name == "deterministic" and api(step.base) == "torch.backends.cudnn" and constant(step.value) is True
        )
    return (
        isinstance(step, Call)
        and called(step) == "torch.use_deterministic_algorithms"
        and constant(step.argument(0, "mode")) is True
    )


def _is_always_on(benchmark: Value, request: Value) -> bool:
    """A condition of its own may well be the opposite of the request's."""
    return all(head.scope is not benchmark.scope for _, head in conditions(benchmark) - conditions(request))
