"""Two forked ranks. From step 2 on, rank 1 can write no file, and rank 0 has lost trainlint's folder."""

import os
import resource
import shutil
from pathlib import Path

import torch
import torch.distributed as dist

rank = int(not os.fork())
dist.init_process_group("gloo", f"file://{os.path.abspath('store')}", rank=rank, world_size=2)
weight = torch.ones(2, requires_grad=True)
for step in range(1, 9):
    if (step, rank) == (2, 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    if (step, rank) == (3, 0):
        [folder] = Path(os.environ["TMPDIR"]).glob("trainlint-*")
        shutil.rmtree(folder)
    dist.barrier()
    os.write(1, f"rank {rank} step {step}\n".encode())
    weight.sum().backward()
    dist.barrier()
Path("checkpoint").write_text("final")
