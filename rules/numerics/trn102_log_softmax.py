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

from trainlint.api import (
    LOGS,
    File,
    Logarithm,
    LosesPrecision,
    Operation,
    Report,
    Unstable,
    downstream,
    factors,
    in_model_code,
    is_differentiated,
    logarithm_formulas,
    logarithm_of,
    records_gradients,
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
    return file.formulas(LOGS, _judge, fed_by=["softmax"])


def _judge(log: Operation) -> Report | None:
    found = logarithm_of(log, "softmax")
    if not found or found.complement or not in_model_code(log.value):
        return None
    # An epsilon does its job where only the value is wanted, in `p * log(p)`, and on an average.
    if found.epsilon and (found.is_pooled or _is_entropy(found) or not is_differentiated(log.value)):
        return None
    if not records_gradients(log.value) and _is_exponentiated_again(log):
        return None
    harm = "with an epsilon goes flat for" if found.epsilon else "is -inf for"
    cure = "the logsumexp of log_softmax(x)" if found.is_pooled else "log_softmax(x)"
    return Report(
        found.site,
        f"log(softmax(x)) {harm} a logit far below the largest (17.3 in fp16); write {cure}",
        related=[(found.inner.value, "the softmax"), (log.value, "the logarithm")],
        fix=substitute(found.site, FORMULAS),
        claim=LosesPrecision(log.value, found.inner.input)
        if found.is_pooled
        else Unstable(log.value, found.inner.input, "x.log_softmax(-1)", path=found.path),
    )


def _is_exponentiated_again(log: Operation) -> bool:
    """`exp(-inf)` is the 0 that it should be."""
    later = downstream(log.value, lambda use: use.operation.name in ("add", "sub") and use.operand == "input")
    ends = {use.operation.name for use in later if use.operand != "input" or use.operation.name not in ("add", "sub")}
    return ends == {"exp"}


def _is_entropy(found: Logarithm) -> bool:
    products = (product for product, _, _ in uses(found.log.value) if product.name == "mul")
    return any(same_tensor(factor, found.inner.value) for product in products for factor in factors(product.value))
