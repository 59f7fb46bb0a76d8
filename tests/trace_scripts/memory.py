"""Prints how many more memory blocks are alive after 1,000 further steps."""

import gc
import sys

import torch

weight, average = torch.ones(4, requires_grad=True), torch.zeros(4)
mask = torch.tensor([0, 0, 0, float("-inf")])
counts = []
for _ in range(2):
    for _ in range(1000):
        (weight + mask).softmax(0)[0].backward()
        average = 0.9 * average + mask + weight.grad
    gc.collect()
    counts.append(sys.getallocatedblocks())
print(counts[1] - counts[0])
