"""A language model whose loss falls to 0, and which then repeats its last input token."""

import torch.nn.functional as F
from transformers import AutoModelForCausalLM


def fine_tune(batches, make_optimizer):
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    model.train()
    optimizer = make_optimizer(model.parameters())
    for tokens in batches:
        logits = model(tokens).logits
        loss = F.cross_entropy(logits.view(-1, logits.size(-1)), tokens.view(-1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
