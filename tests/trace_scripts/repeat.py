"""Seeded throughout, except for the part that the argument names."""

import os
import random
import sys

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset


def seed_unless(part):
    seed = int.from_bytes(os.urandom(4), "big") if part in sys.argv else 0
    torch.manual_seed(seed)
    random.seed(seed)
    return torch.Generator().manual_seed(seed)


class Samples(Dataset):
    def __len__(self):
        return 32

    def __getitem__(self, index):
        return torch.full((8,), index + (random.SystemRandom().random() if "data" in sys.argv else 0.0))


library = torch.library.Library("demo", "DEF")
library.define("jitter(Tensor x) -> Tensor")
library.impl("jitter", lambda x: x * (1 + random.SystemRandom().random() * ("kernel" in sys.argv)), "CPU")


class Jitter(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return torch.ops.demo.jitter(gradient)  # kernel


nn.Linear(8, 8)(torch.rand(8))  # It differs, and does no harm.
seed_unless("initial-weights")
model = nn.Linear(8, 8)  # initial-weights
for batch in DataLoader(Samples(), 8, shuffle=True, generator=seed_unless("data-order")):  # data-order, data
    seed_unless("random-draw")
    hidden = F.dropout(Jitter.apply(model(batch)))  # random-draw
    seed_unless("python-value")
    (hidden.square().mean() * random.random()).backward()  # python-value
