"""A layer takes the batch for the sequence, and so mixes the samples.

`nn.MultiheadAttention`, the Transformer layers and the RNNs expect time first unless they are given `batch_first=True`.
With the axes the other way round, they run across the batch and never along a sequence, and nothing raises.

The layout must follow from the code: from a `DataLoader`, `pad_sequence`, a tokenizer, a transformers model or an
earlier layer with `batch_first=True`, through any layers and transposes on the way.

## Bad

```python
from torch import nn
from torch.nn.utils.rnn import pad_sequence

encoder = nn.TransformerEncoderLayer(64, 4)

def encode(sequences):
    return encoder(pad_sequence(sequences, batch_first=True))
```

## Good

```python
from torch import nn
from torch.nn.utils.rnn import pad_sequence

encoder = nn.TransformerEncoderLayer(64, 4, batch_first=True)

def encode(sequences):
    return encoder(pad_sequence(sequences, batch_first=True))
```
"""

from collections.abc import Iterator
from itertools import islice

from trainlint.api import (
    Call,
    File,
    Report,
    ShowsInARun,
    Value,
    axis_expected_by,
    batch_axis,
    layers_run_by,
    packages,
    reachable,
    rule,
    with_more_context,
)

MAX_CONTEXTS = 24
CURES = ("it expects the batch first; remove batch_first=True", "it expects time first; give it batch_first=True")


@rule("error")
def check(file: File) -> Iterator[Report]:
    for written in file.calls(*packages.TIME_FIRST_LAYERS, "TransformerEncoder"):
        if layers_run_by(written) and not file.module.is_test:
            found = filter(None, map(_mismatch, islice(with_more_context(written), MAX_CONTEXTS)))
            for expected, layer, shown_by in islice(found, 1):
                yield Report(
                    written,
                    f"this layer runs across the samples of the batch, as {CURES[expected]}",
                    related=[(layer, "it is built here"), (shown_by, "this sets the layout")],
                    claim=ShowsInARun("sample-mixing"),
                )


def _mismatch(call: Value) -> tuple[int, Value, Value] | None:
    applied = layers_run_by(call)
    given = call.argument(0, "input", "src", "query", "tgt") if isinstance(call, Call) else None
    expected = axis_expected_by(*applied[0]) if applied and len(applied) == 1 else None
    actual = batch_axis(given) if given and expected is not None else None
    if applied and expected is not None and actual and actual[0] == 1 - expected and reachable(call):
        return expected, applied[0][1], actual[1]
    return None
