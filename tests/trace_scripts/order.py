"""Loops whose statements are out of order. Each function is flagged, and its comment has the verdict."""

import sys

import torch
import torch.nn.functional as F
from torch import nn


class Dropping(nn.Linear):
    def forward(self, x):
        return F.dropout(super().forward(x), 0.5)  # confirmed dropout


def parts():
    model = nn.Linear(4, 1)
    return model, torch.optim.SGD(model.parameters(), lr=0.1), torch.randn(4, 8, 4)


def cleared_too_soon(model, optimizer, batches):
    for batch in batches[:2]:
        model(batch).sum().backward()
        optimizer.zero_grad()  # confirmed clearing
        optimizer.step()


def clipped_too_late(model, optimizer, batches):
    for batch in batches[:2]:
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # confirmed clipping


def scheduled_first(model, optimizer, batches):
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    for batch in batches[:1]:
        scheduler.step()  # confirmed schedule
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()


def summed(model, optimizer, batches, accumulation_steps):
    for index, batch in enumerate(batches[:2]):
        model(batch).mean().backward()  # confirmed sum
        if (index + 1) % accumulation_steps == 0:
            optimizer.step()
            optimizer.zero_grad()


def summed_one(model, optimizer, batches, accumulation_steps):
    for index, batch in enumerate(batches):
        model(batch).mean().backward()  # dismissed sum
        if (index + 1) % accumulation_steps == 0:
            optimizer.step()
            optimizer.zero_grad()


torch.manual_seed(0)
scheduled_first(*parts())
cleared_too_soon(*parts())
clipped_too_late(*parts())
summed(*parts(), len(sys.argv))
summed_one(*parts(), len(sys.argv) - 1)
Dropping(4, 4).eval()(torch.ones(4))
