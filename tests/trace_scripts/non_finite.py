"""One way to a non-finite value for each argument."""

import sys

import torch
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

weight = torch.ones(2, 2, requires_grad=True)


def distance(x):
    return (x - 1).square().sum().sqrt()  # checkpointed


match sys.argv[1]:
    case "checkpointed":
        checkpoint(distance, weight, use_reentrant=True).backward()
    case "masked row":
        scores = weight.masked_fill(torch.tensor([[False, True], [True, True]]), float("-inf"))  # the mask
        scores.softmax(-1).sum().backward()  # masked row
    case "skipped":
        scores = weight * 2
        optional_term = scores[scores < 0].mean()
        (scores.sum() + (0 if optional_term.isnan() else optional_term)).backward()
        for divisor in (0, 1):
            loss = (weight / divisor).max()  # skipped
            if torch.isfinite(loss):
                loss.backward()
    case "batch":
        for batch in DataLoader(torch.tensor([[1.0, 2.0], [3.0, float("nan")]])):  # batch
            (batch @ weight).sum().backward()
    case "update":
        half = torch.ones(2, dtype=torch.float16, requires_grad=True)
        optimizer = torch.optim.Adam([half])
        half[0].backward()
        optimizer.step()  # update
    case "raises":
        padding = torch.tensor([True, False])
        weight.half().masked_fill(padding, -1e9).softmax(-1)  # raises
