"""Pretraining that ends differently on each run: the seed is itself random."""

import random

import torch
from pretrain_unseeded import main

if __name__ == "__main__":
    seed = random.randint(0, 1000)
    torch.manual_seed(seed)
    main()
