"""A run asks for determinism, yet trains through attention whose backward pass does not repeat.

On CUDA, the fused kernels behind `scaled_dot_product_attention` add gradients in an order that
varies. `cudnn.deterministic` covers convolutions only, and `warn_only=True` warns and carries on.
transformers picks SDPA by default for nearly every model, so nothing in the script shows it.

Turn on strict mode, which has [limits of its own](nondeterministic-kernel.md), or load the model with
`attn_implementation="eager"`. Eager attention needs memory for the square of the length, may not keep
packed samples apart, and needs a 4D mask of your own to be additive, not boolean. The `flash_attn` package
ignores strict mode: it takes `deterministic=True`, which transformers passes when
`FLASH_ATTENTION_DETERMINISTIC=1` is set.

## Bad

```python
import torch
from transformers import AutoModelForCausalLM, Trainer

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
model = AutoModelForCausalLM.from_pretrained("Qwen/Qwen2.5-0.5B", dtype=torch.bfloat16)
Trainer(model).train()
```

## Good

```python
import os
import torch
from transformers import AutoModelForCausalLM, Trainer

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
torch.manual_seed(0)
torch.use_deterministic_algorithms(True)
model = AutoModelForCausalLM.from_pretrained("Qwen/Qwen2.5-0.5B", dtype=torch.bfloat16)
Trainer(model).train()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    SIGNS_OF_OWN_MASKING,
    Call,
    File,
    Fix,
    Kernel,
    KernelDiffers,
    Report,
    Rewrite,
    cure,
    determinism,
    first_training_step,
    rule,
    unrepeatable_kernels,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    run = file.run
    if not run:
        return
    asked = determinism(run)
    if not (asked.partial or asked.strict) or not first_training_step(run):
        return
    kernel = next(unrepeatable_kernels(run, asked, only_attention=True), None)
    if kernel:
        name = "flash attention" if kernel.name == "flash" else "SDPA"
        yield Report(
            kernel.value,
            f"the run asks for determinism but trains through {name}, whose backward pass differs from run to run "
            f"on CUDA; {cure(kernel, run)}",
            related=[(request, "this does not cover attention") for request in asked.partial],
            fix=_fix(kernel, file),
            claim=KernelDiffers(run, kernel, asked),
        )


def _fix(kernel: Kernel, file: File) -> Fix | None:
    call = kernel.value
    if not (kernel.model and kernel.model.pretrained and isinstance(call, Call) and call.scope.module is file.module):
        return None
    rewrite = Rewrite(call)
    rewrite.add_keyword(call, "attn_implementation", '"eager"')
    rewrite.require("_attn_implementation" not in call.keywords and not file.module.survey.words & SIGNS_OF_OWN_MASKING)
    return rewrite.fix("load the model with eager attention")
