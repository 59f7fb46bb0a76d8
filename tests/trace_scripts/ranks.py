"""Two DDP ranks. Without `sharded` both read everything; with `nan`, rank 1 divides by zero in step 2."""

import itertools
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
data = torch.randn(64, 4)
loader = DataLoader(data, 4, sampler=DistributedSampler(data, shuffle=False) if "sharded" in sys.argv else None)
try:
    for step, batch in enumerate(itertools.cycle(loader), 1):
        divisor = 0 if "nan" in sys.argv and (step, dist.get_rank()) == (2, 1) else 1
        optimizer.zero_grad()
        (model(batch).square() / divisor).mean().backward()  # the pass
        optimizer.step()
finally:
    Path("checkpoint").write_text("short")
