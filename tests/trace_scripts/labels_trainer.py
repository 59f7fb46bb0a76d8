"""The transformers Trainer shifts labels itself, and these are shifted already."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

set_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2))
data = [{"input_ids": tokens, "labels": targets} for tokens, targets in zip(*torch.load("data.pt"), strict=True)]
settings = TrainingArguments("out", max_steps=100, per_device_train_batch_size=4, report_to=[], use_cpu=True)
trainer = Trainer(model, settings, train_dataset=data)
try:
    trainer.train()  # the loss
finally:
    trainer.save_model("saved")
