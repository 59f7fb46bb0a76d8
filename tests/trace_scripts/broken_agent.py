"""Breaks one of the agent's functions at a time, in a fork each, and prints the forks whose results changed."""

import inspect
import os
import sys

import torch
from torch.utils.data import DataLoader

COUNTING = ("steps", "updates", "graph", "capture")
WATCHING = ("training", "watcher", "tape", "places", "alarm", "batches", "journal", "sites", "operators", "threads")


def train():
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    for batch in DataLoader(torch.randn(4, 2), batch_size=2):
        loss = model(batch).prod()
        torch.autograd.grad(loss, model.weight, retain_graph=True)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    return model.weight.tolist()


def fail(*_, **__):
    raise KeyError("planted")


torch.set_num_threads(1)
expected, tried = train(), 0
for name in (*COUNTING, *WATCHING):
    module = sys.modules[f"trainlint_agent.{name}"]
    classes = [each for each in vars(module).values() if inspect.isclass(each) and each.__module__ == module.__name__]
    for owner in (module, *classes):
        for member, function in list(vars(owner).items()):
            if inspect.isfunction(function) and not member.startswith("__") and member != "_guarded":
                tried += 1
                if not os.fork():
                    setattr(owner, member, fail)
                    os._exit(int(train() != expected))
                if os.wait()[1]:
                    print("changed by", name, member)
print("tried", tried)
