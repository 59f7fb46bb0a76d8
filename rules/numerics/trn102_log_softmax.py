"""`log(softmax(x))` is `-inf` for an unlikely class, where `log_softmax` is exact.

The probability rounds to 0 once its logit lies 17.3 below the largest in fp16, or 104 in fp32, and the
gradient overflows sooner. With an epsilon, the worst predictions get no gradient at all.

The fix is safe, unless it drops an epsilon. In an entropy, a logit of `-inf` gives NaN either way: mask with `-1e4`.

## Bad

```python
import torch

def entropy(logits):
    p = torch.softmax(logits, dim=-1)
    return -(p * torch.log(p)).sum(-1)
```

## Good

```python
import torch

def entropy(logits):
    p = torch.softmax(logits, dim=-1)
    return -(p * torch.log_softmax(logits, dim=-1)).sum(-1)
```
"""

from collections.abc import Iterator
from itertools import chain

from trainlint.api import (
    CALLS_A_LOG_HELPER,
    LOGS,
    File,
    Logarithm,
    Report,
    Unstable,
    factors,
    is_differentiated,
    logarithm_formulas,
    logarithms_of,
    passes_to_log,
    rule,
    same_tensor,
    substitute,
    uses,
)

FORMULAS = [
    *logarithm_formulas("softmax(x, axis)", "torch.log_softmax(x, dim=axis)"),
    # Only this one takes `dim=None`.
    *logarithm_formulas("softmax(x, dim)", "torch.nn.functional.log_softmax(x, dim=dim)"),
]


@rule("warning")
def check(file: File) -> Iterator[Report]:
    sources = (found.value for found in file.model_code.operations("softmax", near=CALLS_A_LOG_HELPER))
    for log in chain(file.model_code.operations(*LOGS), file.in_helpers(sources, passes_to_log, *LOGS)):
        for found in logarithms_of(log, "softmax"):
            # An epsilon does its job where only the value is wanted, and in `p * log(p)`.
            if found.complement or (found.epsilon and (_is_entropy(found) or not is_differentiated(log.value))):
                continue
            harm = "with an epsilon goes flat for" if found.epsilon else "is -inf for"
            yield Report(
                found.site,
                f"log(softmax(x)) {harm} a logit far below the largest (17.3 in fp16); write log_softmax(x)",
                related=[(found.inner.value, "the softmax"), (log.value, "the logarithm")],
                fix=substitute(found.site, FORMULAS),
                claim=Unstable(log.value, found.inner.input, "x.log_softmax(-1)", path=found.path),
            )


def _is_entropy(found: Logarithm) -> bool:
    products = (product for product, _, _ in uses(found.log.value) if product.name == "mul")
    return any(same_tensor(factor, found.inner.value) for product in products for factor in factors(product.value))
