"""The order of samples, a split or a label map comes from a directory listing or a set of strings.

`listdir` and `glob` follow the disk, which differs between machines, and a set of strings is ordered
differently in every process. The same seed then gives another split, and a checkpoint no longer fits
its labels. Sort them.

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

from trainlint.analysis.file import File
from trainlint.analysis.ordering import order_matters, unordered
from trainlint.analysis.origin import called
from trainlint.analysis.triggers import Trigger
from trainlint.analysis.values import spelling
from trainlint.claims import OrderVaries
from trainlint.rewrite import Rewrite
from trainlint.rule import Report, rule

SOURCES = Trigger(
    r"listdir\(",
    r"scandir\(",
    r"glob\(",
    r"iterdir\(",
    r"list\(\s*set\(",
    r"enumerate\(\s*set\(",
    r"set\(\w*(?:text|word|char)",
)
VARIES = {"listing": "between machines", "set": "between runs"}


@rule("warning")
def check(file: File) -> Iterator[Report]:
    for call in SOURCES.calls(file.module, any_callee=True):
        if (source := unordered(call)) and (dependence := order_matters(call)):
            place, what = dependence
            rewrite = Rewrite(call)
            rewrite.wrap(call, call, "sorted(", ")")
            is_a_list = spelling(call) != "scandir" if source == "listing" else any(map(called, call.users))
            yield Report(
                call,
                f"the order of this {source} differs {VARIES[source]}, and with it {what}; sort it",
                related=[(place, "this depends on the order")],
                fix=rewrite.fix("sort it", safe=False) if is_a_list else None,
                claim=OrderVaries(call, place),
            )
