"""A model of the T5 family, pretrained in bf16, is trained in fp16.

T5, mT5, Flan-T5, LongT5 and their kin have activations beyond 65504, where fp16 ends. The loss turns
NaN or 0 at some step, whatever the loss scale. Train them in bf16 or fp32.

The probe cannot settle this rule, because the overflow depends on the pretrained weights.

## Bad

```python
from transformers import AutoModelForSeq2SeqLM, Trainer, TrainingArguments

model = AutoModelForSeq2SeqLM.from_pretrained("google/long-t5-local-base")
Trainer(model, TrainingArguments("out", fp16=True)).train()
```

## Good

```python
from transformers import AutoModelForSeq2SeqLM, Trainer, TrainingArguments

model = AutoModelForSeq2SeqLM.from_pretrained("google/long-t5-local-base")
Trainer(model, TrainingArguments("out", bf16=True)).train()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    FP16_UNSAFE_FAMILY,
    File,
    Report,
    ShowsInARun,
    first_training_step,
    half_settings,
    loaded_models,
    rule,
    weight_casts,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    if not file.run or not any(precision.activations == "float16" for precision in file.precisions):
        return
    for model in loaded_models(file.run):
        family = next(filter(None, map(FP16_UNSAFE_FAMILY.search, model.names)), None)
        # A frozen text encoder beside the trained model is a different matter.
        if not family or not model.pretrained or "Encoder" in model.names[0] or not first_training_step(file.run):
            continue
        chosen = [*list(weight_casts(file.run, model))[-1:], *half_settings(file.run)]
        in_fp16 = [setting for setting, dtype in chosen if dtype == "float16"]
        if in_fp16 and not any(dtype == "bfloat16" for _, dtype in chosen):
            yield Report(
                in_fp16[0],
                f"{family.string} was pretrained in bf16 and its activations can overflow fp16, "
                "which turns the loss NaN; train it in bf16 or fp32",
                related=[(model.call, "the model is loaded here")],
                claim=ShowsInARun("half-overflow"),
            )
