"""fp16 autocast from a loss scale that is far too high. With `sqrt`, the gradient is NaN at any scale."""

import sys

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)
future = torch.ones(8, 8, dtype=torch.bool).triu(1)
while True:
    optimizer.zero_grad()
    with torch.autocast("cpu", dtype=torch.float16):
        scores = model(torch.randn(8, 8))
        loss = scores.masked_fill(future, float("-inf")).softmax(-1)[:, 0].float().mean()
        if "sqrt" in sys.argv:
            loss = loss + torch.sqrt(scores - scores.detach()).mean()  # singular
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    print(scaler.get_scale())
