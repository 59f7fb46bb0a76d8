"""Prints the bits of everything that tracing could disturb."""

import hashlib
import random
import sys

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader


def show(*tensors):
    print(hashlib.sha256(repr([tensor.tolist() for tensor in tensors]).encode()).hexdigest())


torch.manual_seed(0)
random.seed(0)
model = nn.Sequential(nn.Embedding(50, 16), nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), nn.Linear(16, 50))
optimizer = torch.optim.AdamW(model.parameters())
fill = torch.tensor(0.5, requires_grad=True)
for ids in DataLoader(torch.randint(50, (12, 9)), batch_size=4, shuffle=True, num_workers=1):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        logits = checkpoint(model, ids[:, :-1], use_reentrant=False).float()
    gates = logits.sigmoid() + 0.5
    loss = F.cross_entropy(logits.transpose(1, 2), ids[:, 1:]) + gates.prod(-1).mean() + gates.cumprod(-1).mean()
    loss = loss + gates.masked_fill(logits > 0, fill).mul(gates).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    show(loss, fill.grad, *(weight.grad for weight in model.parameters()))
factors = torch.rand(9, 50, requires_grad=True)
show(*torch.autograd.grad(factors.prod(1).sum(), factors))
show(torch.func.vmap(torch.func.grad(torch.prod))(factors.detach()))
with torch.inference_mode():
    show(model.eval()(ids))
table = model[0].weight.detach()
show(torch.linalg.svdvals(table), torch.linalg.eigvalsh(table.T @ table), F.embedding_bag(ids, table))
show(torch.get_rng_state(), *model.parameters())
print(random.random(), sys.path)
