"""Trains outside the main thread, in the way that the argument names. Step 3 takes the root of a negative number."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

early_pool = ThreadPoolExecutor(1)
early_pool.submit(int).result()

import torch  # noqa: E402


def step(weight, number):
    loss = (weight * (2.5 - number)).sqrt().sum()  # here
    weight.data -= 0.01 * torch.autograd.grad(loss, weight)[0]


def train(steps=5):
    weight = torch.ones(2, requires_grad=True)
    for number in range(1, steps + 1):
        step(weight, number)


def train_healthily():
    weight = torch.ones(2, requires_grad=True)
    for _ in range(200):
        weight.square().sum().backward()


match sys.argv[1]:
    case "one for each step":
        weight = torch.ones(2, requires_grad=True)
        for number in range(1, 6):
            thread = threading.Thread(target=step, args=(weight, number), daemon=True)
            thread.start()
            thread.join()
    case "older than torch":
        early_pool.submit(train).result()
    case "side by side":
        with ThreadPoolExecutor(4) as pool:
            for future in [pool.submit(each) for each in (train_healthily, train_healthily, train_healthily, train)]:
                future.result()
