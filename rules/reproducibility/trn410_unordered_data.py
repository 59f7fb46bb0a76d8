"""The order of samples, a split or a label map comes from a directory listing or a set of strings.

`listdir` and `glob` follow the disk, which differs between machines, and a set of strings is ordered
differently in every process. The same seed then gives another split, and a checkpoint no longer fits
its labels. Sort them.

The mere order of the samples is reported only where a seeded script trains on them, or in a library of datasets,
which trains nothing itself. A listing for inference or conversion is not reported.

Sorting changes the ids and the split. For a checkpoint that you already have, keep the order that it was trained with.

## Bad

```python
import os

def label_map(root):
    return {name: index for index, name in enumerate(os.listdir(root))}
```

## Good

```python
import os

def label_map(root):
    return {name: index for index, name in enumerate(sorted(os.listdir(root)))}
```
"""

from collections.abc import Iterator
from itertools import chain

from trainlint.api import (
    LISTED_SET,
    Call,
    File,
    Fix,
    OrderVaries,
    Parameter,
    Report,
    Rewrite,
    Value,
    called,
    constant,
    consumers,
    in_every_call,
    order_matters,
    origin,
    reaches_training,
    rule,
    spelling,
    unordered,
)

TAKE_ANY_ITERABLE = ("builtins.list", "builtins.tuple", "builtins.enumerate")
VARIES = {"listing": "between machines", "set": "between runs"}


@rule("warning")
def check(file: File) -> Iterator[Report]:
    listings = file.calls("listdir", "scandir", "glob", "iglob", "rglob", "iterdir")

    sets = file.calls("set", where=lambda site: site.positional == 1, beside=[LISTED_SET])
    for call in chain(listings, sets):
        if (source := unordered(call)) and (dependence := order_matters(call)) and reaches_training(*dependence):
            place, what = dependence
            yield Report(
                call,
                f"the order of this {source} differs {VARIES[source]}, and with it {what}; sort it",
                related=[(place, "this depends on the order")],
                fix=_fix(call, source),
                claim=OrderVaries(call, place),
            )


def _fix(call: Call, source: str) -> Fix | None:
    """`sorted` gives a list, and needs items that compare."""
    rewrite = Rewrite(call)
    rewrite.wrap(call, f"{rewrite.name('builtins.sorted')}(", ")")
    if source == "set":
        rewrite.require(call.users and all(called(user) in TAKE_ANY_ITERABLE for user in call.users))
        rewrite.require(all(map(_is_text, in_every_call(call.arguments[0]))))
    else:
        readers = consumers(call)
        steps_through = readers is None or any(called(each.value) == "builtins.next" for each in readers)
        rewrite.require(called(call) != "os.scandir" and not steps_through)
    return rewrite.fix("sort it")


def _is_text(value: Value) -> bool:
    """A list of words may hold `None` or NaN."""
    source = origin(value)
    is_named = isinstance(source, Parameter) and source.name.endswith("text")
    return is_named or isinstance(constant(source), str) or spelling(source) in ("join", "split", "read", "read_text")
