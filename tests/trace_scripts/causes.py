"""Each way gives a NaN whose cause lies off the operator that shows it."""

import ctypes
import sys

import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

way = sys.argv[1]
weight = torch.nn.Parameter(torch.zeros(4))
optimizer = torch.optim.SGD([weight], 0.1)


class Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):  # pointer
        out = torch.zeros(4)
        ctypes.c_float.from_address(out.data_ptr()).value = float("nan")
        return out

    @staticmethod
    def backward(ctx, gradient):
        return gradient


if way == "pointer":
    loss = (Fused.apply(weight) + 1).sum()
elif way == "ignored":
    loss = F.cross_entropy(weight[None], torch.tensor([-100]))  # ignored
elif way == "field":
    batch = next(iter(DataLoader([{"x": torch.full((4,), torch.nan), "y": torch.ones(4)}])))  # field
    loss = (batch["x"] * weight + batch["y"]).sum()
elif way == "penalty":
    x = torch.ones(4, requires_grad=True)
    innocent = (weight * x).tanh().cos().exp().mean()
    score = (weight * x).pow(1.5).sum()  # penalty
    (slope,) = torch.autograd.grad(score, x, create_graph=True)
    loss = innocent + (slope - 1).square().sum()
else:
    share = weight / weight.sum()  # assertion
    loss = F.binary_cross_entropy(share.sigmoid(), torch.ones(4))
loss.backward()
optimizer.step()
