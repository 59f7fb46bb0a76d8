"""A gain grows until a product leaves fp16 in step 3. The causal mask's -inf is not to blame."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(8, 8)

    def forward(self, x, gain):
        future = torch.ones(4, 4, dtype=torch.bool).triu(1)
        x = (x @ x.T).masked_fill(future, float("-inf")).softmax(-1) @ x
        hidden = self.up(x) * gain
        return hidden * hidden  # here


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block()])

    def forward(self, x, gain):
        return self.blocks[0](x, gain).float().mean() * 1e-3


torch.manual_seed(0)
model = Net().half()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
for gain in (1, 30, 3000, 3000):
    optimizer.zero_grad()
    model(torch.randn(4, 8).half(), gain).backward()
    optimizer.step()
