import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Stream(IterableDataset):
    def __init__(self, samples, sharded):
        self.samples, self.sharded = samples, sharded

    def __iter__(self):
        worker = get_worker_info()
        return iter(self.samples[worker.id :: worker.num_workers] if self.sharded else self.samples)


if __name__ == "__main__":
    samples = torch.arange(32.0)
    list(DataLoader(Stream(samples, sharded=False), 4, num_workers=2))  # copies
    list(DataLoader(Stream(samples, sharded=True), 4, num_workers=2))
    list(DataLoader(torch.zeros(32), 4, num_workers=2))
