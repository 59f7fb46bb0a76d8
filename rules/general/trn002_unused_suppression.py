"""A suppression comment names a rule that finds nothing there.

It would hide the next real finding on that line. Only rules that are selected are judged.

## Bad

```python
import torch.nn.functional as F

def loss(margin):
    return -F.logsigmoid(margin).mean()  # trainlint: ignore[TRN101] margins are small
```

## Good

```python
import torch.nn.functional as F

def loss(margin):
    return -F.logsigmoid(margin).mean()
```
"""

from trainlint.api import Rule

# The engine reports this itself, once every other rule has run.
check = Rule(lambda _: (), "warning", default=False)
