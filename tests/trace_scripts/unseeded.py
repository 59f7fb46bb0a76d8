import torch
from torch.utils.data import DataLoader

if __name__ == "__main__":
    model = torch.nn.Linear(4, 1)  # the model
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in DataLoader(torch.arange(128.0).view(32, 4), batch_size=4, shuffle=True):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
