"""A seeded run trains through a CUDA kernel that does not repeat.

A seed fixes the weights and the data order, but the backward pass of attention, convolutions,
`scatter_add` and others adds in an order that varies, so two runs drift apart. Many people accept
that for the speed, which is why this rule is opt-in. TRN408 covers runs that ask for determinism.

Strict mode, `torch.use_deterministic_algorithms(True)`, makes most kernels repeat. It **raises** for those
that have no repeatable form on CUDA: the backward pass of `ctc_loss`, `grid_sample`, adaptive pooling and
some kinds of interpolation, among others. Compute those on the CPU, or leave strict mode off; the message does
not suggest it where the run is seen to use one. Older releases of torch also raise unless
`CUBLAS_WORKSPACE_CONFIG` is set before CUDA starts. Try a few steps before a long run.

## Bad

```python
import torch
from transformers import AutoModelForCausalLM, Trainer, set_seed

set_seed(0)
model = AutoModelForCausalLM.from_pretrained("Qwen/Qwen2.5-0.5B", dtype=torch.bfloat16)
Trainer(model).train()
```

## Good

```python
import os
import torch
from transformers import AutoModelForCausalLM, Trainer, set_seed

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
set_seed(0, deterministic=True)
model = AutoModelForCausalLM.from_pretrained("Qwen/Qwen2.5-0.5B", dtype=torch.bfloat16)
Trainer(model).train()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    File,
    KernelDiffers,
    Report,
    cure,
    determinism,
    first_training_step,
    rule,
    seeds,
    unrepeatable_kernels,
)

NAMES = {"sdpa": "SDPA", "flash": "flash attention"}


@rule("warning", default=False)
def check(file: File) -> Iterator[Report]:
    run = file.run
    seed = next((seed for seed in seeds(run) if "torch" in seed.generators and not seed.entropy), None) if run else None
    if not run or not seed or not first_training_step(run):
        return
    asked = determinism(run)
    covered_elsewhere = bool(asked.partial or asked.strict)
    kernels = (each for each in unrepeatable_kernels(run, asked) if not (each.is_attention and covered_elsewhere))
    if kernel := next(kernels, None):
        yield Report(
            kernel.value,
            f"the run is seeded but trains through {NAMES.get(kernel.name, kernel.name)}, which differs from run to "
            f"run on CUDA; {cure(kernel, run)}",
            related=[(seed.call, "the seed does not cover it")],
            claim=KernelDiffers(run, kernel, asked),
        )
