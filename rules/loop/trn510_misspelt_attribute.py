"""A misspelt attribute is assigned, which Python accepts and torch ignores.

`p.require_grad = False` adds a new attribute and leaves the parameter training. A mistyped flag of
`torch.backends.cudnn` does nothing either.

## Bad

```python
def freeze(model):
    for p in model.parameters():
        p.require_grad = False
```

## Good

```python
def freeze(model):
    for p in model.parameters():
        p.requires_grad = False
```
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches

import libcst as cst

from trainlint.analysis.file import File
from trainlint.analysis.origin import api
from trainlint.analysis.triggers import Trigger
from trainlint.analysis.values import AttributeStore, spelling
from trainlint.claims import Misbehaves
from trainlint.knowledge.operations import words
from trainlint.rewrite import Rewrite
from trainlint.rule import Report, rule

CUDNN_FLAGS = words("enabled benchmark benchmark_limit deterministic allow_tf32 fp32_precision")
NOT_REQUIRES_GRAD = re.compile(r"(?!requires_grad$)requir(?:e|es|ed)_?grad(?:s|ient|_)?")
STORES = Trigger(r"\.requir(?!es_grad\b)\w+ ?= ?[TF]", rf"cudnn\.(?!(?:{'|'.join(sorted(CUDNN_FLAGS))})\b)\w+ ?=")


@rule("error")
def check(file: File) -> Iterator[Report]:
    for store in file.values_near(STORES):
        if isinstance(store, AttributeStore) and (meant := _meant(store)):
            rewrite = Rewrite(store)
            rewrite.replace(store, meant, cst.ensure_type(store.node, cst.Attribute).attr)
            yield Report(
                store,
                f"`{store.name}` is not an attribute that torch reads, so this does nothing; write `{meant}`",
                fix=rewrite.fix(f"write {meant}", safe=False),
                claim=Misbehaves(store),
            )


def _meant(store: AttributeStore) -> str | None:
    if api(store.base) == "torch.backends.cudnn" and store.name not in CUDNN_FLAGS:
        return next(iter(get_close_matches(store.name, sorted(CUDNN_FLAGS), n=1)), None)
    is_own_state = spelling(store.base) in ("self", "ctx", "config", "args")
    return "requires_grad" if NOT_REQUIRES_GRAD.fullmatch(store.name) and not is_own_state else None
