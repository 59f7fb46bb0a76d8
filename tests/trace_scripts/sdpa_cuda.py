import torch
import torch.nn.functional as F

torch.manual_seed(0)
project = torch.nn.Linear(512, 3 * 512, device="cuda", dtype=torch.bfloat16)
optimizer = torch.optim.SGD(project.parameters(), lr=0.1)
while True:
    x = torch.randn(2, 4096, 512, device="cuda", dtype=torch.bfloat16)
    q, k, v = project(x).view(2, 4096, 3, 8, 64).permute(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)  # attention
    optimizer.zero_grad()
    attended.float().square().sum().backward()
    optimizer.step()
