"""Mixed precision on CUDA, with a scale that starts too high."""

import json

import torch

torch.manual_seed(0)
model = torch.nn.Linear(4, 4).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.GradScaler("cuda", init_scale=2.0**24)
for _ in range(12):
    optimizer.zero_grad()
    with torch.autocast("cuda"):
        loss = model(torch.randn(8, 4).cuda()).square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
print(json.dumps({"scale": scaler.get_scale(), "weights": model.weight.tolist()}))
