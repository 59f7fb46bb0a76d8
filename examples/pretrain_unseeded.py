"""Pretraining that ends differently on each run: nothing is seeded."""

import torch
from torch import nn
from torch.utils.data import DataLoader


def main():
    model = nn.Linear(8, 8)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in DataLoader(torch.eye(8), batch_size=2, shuffle=True):
        optimizer.zero_grad()
        (model(batch) - batch).square().mean().backward()
        optimizer.step()


if __name__ == "__main__":
    main()
