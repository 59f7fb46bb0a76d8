import torch
import torch.nn.functional as F

weight = torch.zeros(4, device="cuda", requires_grad=True)
shares = weight / weight.sum()
F.binary_cross_entropy(shares.sigmoid(), torch.ones_like(shares)).backward()
