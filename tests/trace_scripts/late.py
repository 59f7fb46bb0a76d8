"""A NaN in step 30, with a large activation on the way and a mask from `finfo`."""

import sys

import torch
from torch import nn
from torch.utils._python_dispatch import _get_current_dispatch_mode

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False))
nn.init.constant_(model[0].weight, 1.0)
nn.init.constant_(model[1].weight, float(sys.argv[1]))
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
for step in range(1, 41):
    scores = model(torch.ones(2, 4))  # overflows
    scores = scores + torch.tensor([0, torch.finfo(scores.dtype).min, 0, 0])
    weights = scores.softmax(-1)[:, 0] + torch.rand(2)
    loss = (weights / (step - 30)).sum()  # divides
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, _get_current_dispatch_mode() is not None)
