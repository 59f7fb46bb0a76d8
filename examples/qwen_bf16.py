"""A seeded Qwen2.5 run that does not repeat: transformers picks SDPA, and cuDNN's flag does not cover it."""

import torch
from datasets import load_from_disk
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments, set_seed

if __name__ == "__main__":
    set_seed(0)
    torch.backends.cudnn.deterministic = True
    model = AutoModelForCausalLM.from_pretrained("Qwen/Qwen2.5-0.5B", dtype=torch.bfloat16)
    Trainer(model, TrainingArguments("out", bf16=True), train_dataset=load_from_disk("chats")).train()
