"""Two ranks that go wrong together, each in the way that the argument names."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

way = sys.argv[1]
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
if way.startswith("sharded"):
    fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
else:
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters())
torch.manual_seed(rank * (way != "sharded alike"))
for step in range(10):
    loss = (model.module if way == "around the wrapper" else model)(torch.randn(4, 4)).square().mean()
    optimizer.zero_grad()
    loss.backward()  # rank 1
    optimizer.step()  # around the wrapper
    if rank == 0:
        print(step, loss.item())
        if way == "hang" and step == 2:
            dist.barrier()  # rank 0
dist.destroy_process_group()
