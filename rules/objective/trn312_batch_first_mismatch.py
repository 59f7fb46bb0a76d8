"""A layer takes the batch for the sequence, and so mixes the samples.

`nn.MultiheadAttention`, the Transformer layers and the RNNs expect time first unless they are given `batch_first=True`.
With the axes the other way round, they run across the batch and never along a sequence, and nothing raises.

The layout must follow from the code: from a `DataLoader`, `pad_sequence`, a tokenizer, a transformers model or an
earlier layer with `batch_first=True`, through any layers and transposes on the way. Taking `outputs[:, -1]` of an
RNN shows it too.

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
    contexts,
    last_position_taken,
    layers,
    layers_run_by,
    packages,
    reachable,
    rule,
)

CURES = ("it expects the batch first; remove batch_first=True", "it expects time first; give it batch_first=True")


@rule("error")
def check(file: File) -> Iterator[Report]:
    for written in file.calls(*packages.TIME_FIRST_LAYERS, "TransformerEncoder"):
        given = _given(written)
        if given and _expected(written) is not None and not file.module.is_test:
            twins = [written] if _layout(written) else (twin for _, twin in contexts(written))
            for expected, layer, shown_by in islice(filter(None, map(_mismatch, twins)), 1):
                yield Report(
                    written,
                    f"this layer runs across the samples of the batch, as {CURES[expected]}",
                    related=[(layer, "it is built here"), (shown_by, "this sets the layout")],
                    claim=ShowsInARun("sample-mixing"),
                )


def _given(call: Value) -> Value | None:
    return call.argument(0, "input", "src", "query", "tgt") if isinstance(call, Call) else None


def _expected(call: Value) -> int | None:
    applied = layers_run_by(call)
    return axis_expected_by(*applied[0]) if applied and len(applied) == 1 else None


def _layout(call: Value) -> tuple[int, Value] | None:
    given, is_recurrent = _given(call), any(name in layers.RECURRENT for name, _ in layers_run_by(call) or ())
    last = last_position_taken(call) if is_recurrent else None
    return (batch_axis(given) if given else None) or ((0, last) if last else None)


def _mismatch(call: Value) -> tuple[int, Value, Value] | None:
    expected, (axis, shown_by) = _expected(call), _layout(call) or (None, call)
    if expected is None or axis != 1 - expected or not reachable(call):
        return None
    return expected, (layers_run_by(call) or [])[0][1], shown_by
