"""A tiny, correct run of each framework that an argument names. `+shifted` and the like plant a fault in it."""

import sys
from itertools import pairwise

import torch
from transformers import (
    DataCollatorForLanguageModeling,
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)

SETTINGS = {
    "output_dir": "out",
    "max_steps": 8,
    "warmup_steps": 2,
    "learning_rate": 1e-3,
    "per_device_train_batch_size": 3,
    "gradient_accumulation_steps": 2,
    "use_cpu": True,
    "bf16": False,
    "report_to": "none",
    "save_steps": 6,
    "disable_tqdm": True,
}
name, _, fault = sys.argv[1].partition("+")
set_seed(0)
WORDS = ["<s>", "</s>", "<pad>", *(f"w{number}" for number in range(61))]
TEXTS = [" ".join(WORDS[each] for each in torch.randint(3, 64, (9 + number % 4,))) for number in range(48)]


def make_tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers

    inner = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<pad>"))
    inner.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    padding = "</s>" if fault == "pad is eos" else "<pad>"
    return PreTrainedTokenizerFast(tokenizer_object=inner, bos_token="<s>", eos_token="</s>", pad_token=padding)


tokenizer = make_tokenizer()
sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
model = LlamaForCausalLM(LlamaConfig(vocab_size=64, bos_token_id=0, eos_token_id=1, attention_dropout=0.1, **sizes))
rows = [dict(tokenizer(f"<s> {each} </s>")) for each in TEXTS]
pad = DataCollatorForLanguageModeling(tokenizer, mlm=False)


def collate(rows):
    batch = pad([{"input_ids": each["input_ids"]} for each in rows])
    return dict(batch, labels=batch["labels"].roll(-1, 1)) if fault == "shifted" else batch


def with_adapters():
    from peft import LoraConfig, get_peft_model

    return get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", r=2, lora_dropout=0.1))


if name in ("trainer", "peft"):
    arguments = TrainingArguments(**SETTINGS, gradient_checkpointing=name == "peft")
    trained = with_adapters() if name == "peft" else model
    trainer = Trainer(trained, arguments, collate, rows, rows[:24])
    trainer.train()
    trainer.evaluate()
    trainer.train(resume_from_checkpoint="out/checkpoint-6")
elif name == "sft":
    from datasets import Dataset
    from trl import SFTConfig, SFTTrainer

    data, collator = Dataset.from_list(rows), collate if fault else None
    SFTTrainer(model, SFTConfig(**SETTINGS), collator, data, processing_class=tokenizer).train()
elif name == "dpo":
    from datasets import Dataset
    from trl import DPOConfig, DPOTrainer

    pairs = [{"prompt": "w1 w2", "chosen": f" {a}", "rejected": f" {b}"} for a, b in pairwise(TEXTS)]
    data = Dataset.from_list(pairs)
    DPOTrainer(with_adapters(), args=DPOConfig(**SETTINGS), train_dataset=data, processing_class=tokenizer).train()
elif name == "accelerate":
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(step / 2, 1))
    loader = torch.utils.data.DataLoader(rows, 3, collate_fn=collate)
    model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(**batch).loss)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
else:
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            return self.model(**batch).loss

        validation_step = training_step

        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.model.model.parameters() if fault else self.parameters())
            return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1)]

    loader = torch.utils.data.DataLoader(rows, 3, collate_fn=collate)
    options = {"accumulate_grad_batches": 2, "logger": False, "enable_progress_bar": False, "accelerator": "cpu"}
    (first := lightning.Trainer(max_epochs=1, **options)).fit(Task(), loader, loader)
    resumed = lightning.Trainer(max_epochs=2, **options)
    resumed.fit(Task(), loader, loader, ckpt_path=first.checkpoint_callback.best_model_path)
