"""Drives torch.cuda.CUDAGraph without a device. It prints the operators that fetched numbers during the capture."""

import torch

graph_class = torch.cuda.CUDAGraph
for name in ("capture_begin", "capture_end", "replay"):
    setattr(graph_class.__base__, name, lambda *_, **__: None)
graph = object.__new__(graph_class)
graph._tracker = None
fetches = []
tolist = torch.Tensor.tolist
torch.Tensor.tolist = lambda tensor: fetches.append(tensor) or tolist(tensor)

weight = torch.ones(2, requires_grad=True)
optimizer = torch.optim.SGD([weight])
weight.sum().backward()
optimizer.step()
print("fetches before:", bool(fetches))

(weight * 2).sum()  # Its measurements are still on the device as the capture begins.
fetches.clear()
graph.capture_begin()
weight.sum().backward()
optimizer.step()
graph.capture_end()
print("fetches during:", bool(fetches))
for replay in range(1, 9):
    print("replay", replay)
    graph.replay()
