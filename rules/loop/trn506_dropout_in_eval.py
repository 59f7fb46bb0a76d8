"""Functional dropout ignores `self.training`, so it stays on during evaluation.

`F.dropout` defaults to `training=True`, and `scaled_dot_product_attention` and flash-attn apply
whatever `dropout_p` they are given. An explicit `training=True` is taken to be meant, as in Monte Carlo dropout.

## Bad

```python
import torch.nn.functional as F
from torch import nn

class Block(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.1)
```

## Good

```python
import torch.nn.functional as F
from torch import nn

class Block(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.1, training=self.training)
```
"""

from collections.abc import Iterator
from itertools import chain

from trainlint.api import (
    Call,
    DropsInEval,
    File,
    Parameter,
    Report,
    Rewrite,
    Site,
    Value,
    called,
    classes_built,
    conditions,
    constant,
    depends_on_mode,
    in_callers,
    instance,
    is_module_class,
    is_named,
    names,
    operation_at,
    present,
    records_gradients,
    rule,
    spelling,
)

ATTENTIONS = {
    "scaled_dot_product_attention": 4,
    "flash_attn_func": 3,
    "flash_attn_qkvpacked_func": 1,
    "flash_attn_kvpacked_func": 2,
    "flash_attn_varlen_func": 7,
    "flash_attn_varlen_qkvpacked_func": 3,
    "flash_attn_varlen_kvpacked_func": 6,
}
"""With the position of `dropout_p`."""
DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d")


@rule("error")
def check(file: File) -> Iterator[Report]:
    for found in filter(
        None,
        map(
            operation_at,
            file.calls(*DROPOUTS, where=lambda site: _leaves_training_out(site) and file.is_imported(site)),
        ),
    ):
        is_functional = (called(found.value) or "").startswith("torch.nn.functional.")
        if is_functional and found.complete and "training" not in found.operands and isinstance(found.value, Call):
            yield from _report(found.value, found.get("p"), is_attention=False)
    by_position = file.calls(
        *ATTENTIONS, where=lambda site: site.positional > ATTENTIONS.get(site.path.rpartition(".")[2], 0)
    )
    for call in chain(file.calls_passing("dropout_p"), by_position):
        rate = call.argument(ATTENTIONS.get((called(call) or "").rpartition(".")[2]), "dropout_p")
        if (
            not is_named(call, names.ATTENTION)
            or any(map(names.TRAINING_FLAG.search, call.keywords.keys() - {"deterministic"}))
            or classes_built(call)
        ):
            continue
        # What comes in as a parameter is the caller's to switch.
        if rate and not any(isinstance(each, Parameter) and each.scope is call.scope for each in present(rate)):
            yield from _report(call, rate, is_attention=True)


def _leaves_training_out(site: Site) -> bool:
    return "training" not in site.keywords and site.positional < 3


def _report(call: Call, rate: Value | None, is_attention: bool) -> Iterator[Report]:
    function = call.scope.function
    own = call.scope.bindings.get((function.receiver or "self") if function else "", ())
    owner = instance(own[0][1]) if own else None
    if not (function and owner and is_module_class(owner.of)) or function.name == "__init__":
        return
    if constant(rate) == 0 or depends_on_mode(rate or call.function) or not records_gradients(call):
        return
    twins = in_callers(call) if function.name != "forward" else []
    if twins and all(depends_on_mode(each.inputs[0]) for each in twins):
        return
    rewrite = Rewrite(call)
    rewrite.require(function.receiver)
    # Monte Carlo dropout stands behind an option, or in a method that sets the mode itself.
    rewrite.require(not conditions(call) and not any(spelling(each) == "eval" for each in call.scope.values))
    if rate and is_attention:
        rewrite.wrap(rate, "", f" if {function.receiver}.training else 0.0", atom=True)
    else:
        rewrite.add_keyword(call, "training", f"{function.receiver}.training")
    yield Report(
        call,
        "this dropout ignores self.training, so it stays on during evaluation; make it depend on the mode",
        fix=rewrite.fix("switch it off in eval mode"),
        claim=DropsInEval(call),
    )
