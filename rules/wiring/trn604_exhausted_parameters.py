"""An iterator of parameters is used a second time, when it is empty.

`model.parameters()`, `filter`, `chain` and generator expressions can be read once. After the optimizer has read one,
`clip_grad_norm_` gets nothing, returns 0 and clips nothing. For `filter` and `chain` it does not even warn.

## Bad

```python
import torch

def train(model, batches):
    trained = filter(lambda p: p.requires_grad, model.parameters())
    optimizer = torch.optim.AdamW(trained)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
```

## Good

```python
import torch

def train(model, batches):
    trained = list(filter(lambda p: p.requires_grad, model.parameters()))
    optimizer = torch.optim.AdamW(trained)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    CLIPS,
    GENERATOR,
    RESULT_OF,
    Call,
    ComesUpEmpty,
    File,
    Part,
    Report,
    Rewrite,
    Value,
    are_apart,
    is_an_iterator,
    loops_around,
    present,
    reachable,
    rule,
    runs_before,
    spenders,
    weights,
)

KEPT = {GENERATOR, *(RESULT_OF + each for each in (*weights.LISTS_PARAMETERS, "filter", "chain", "map"))}


@rule("error")
def check(file: File) -> Iterator[Report]:
    found: dict[Value, list[tuple[Value, Value]]] = {}
    for value in file.values_where(_may_keep_one):
        if value.users and is_an_iterator(value):
            found[value] = []
    for clip in file.calls(*CLIPS):
        given = clip.argument(0, "parameters")
        for iterator in filter(is_an_iterator, present(given) if given and not isinstance(given, Call) else ()):
            found.setdefault(iterator, []).append((clip, given or clip))
    # A filter comes before the iterator that it reads, as making that one a list would not help.
    for iterator, clips in sorted(found.items(), key=lambda each: -each[0].order):
        uses = {spender: given for spender, given in (*spenders(iterator), *clips) if reachable(spender)}
        for spender, given in uses.items():
            if first := _emptied_by(spender, list(uses), iterator):
                rewrite = Rewrite(iterator)
                rewrite.require(iterator.scope.module is file.module and not iterator.scope.caller)
                rewrite.wrap(iterator, "list(", ")")
                when = "from the second time on, " * (first is spender)
                yield Report(
                    spender,
                    f"{when}this gets no parameters, as the iterator has been used up; make it a list",
                    related=[(iterator, "this can be read once"), (first, "it is used up here")],
                    fix=rewrite.fix("Make it a list"),
                    claim=ComesUpEmpty(iterator, uses[first], given),
                )


def _may_keep_one(part: Part) -> bool:
    uses = part.piece.uses
    return uses.calls_any(weights.LISTS_PARAMETERS) and any(word in KEPT for _, word in uses.sources)


def _emptied_by(spender: Value, every: list[Value], iterator: Value) -> Value | None:
    if are_apart(spender, iterator):
        return None
    builder = iterator.scope.function
    is_of_a_field = bool(builder and builder.name == "__init__") and not runs_before(iterator, spender)
    for other in every:
        is_earlier = runs_before(other, spender) or (is_of_a_field and runs_before(iterator, other))
        if is_earlier and not (are_apart(other, spender) or are_apart(other, iterator)):
            return other
    is_repeated = set(loops_around(spender)) - set(loops_around(iterator)) and runs_before(iterator, spender)
    return spender if is_repeated or is_of_a_field else None
