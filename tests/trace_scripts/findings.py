"""Four static findings: one fails, one comes near, one is ruled out by its dtype, one never runs."""

import torch


def failing(x):
    return -torch.log(torch.sigmoid(x)).mean()  # failing


def near(x):
    return -torch.log(torch.sigmoid(x)).mean()  # near


def unreached(x):
    return -torch.log(torch.sigmoid(x)).mean()  # unreached


def attend(scores, padding):
    return scores.masked_fill(padding, -1e9).softmax(dim=-1)  # ruled out


def guarded(x):
    return torch.log(torch.sigmoid(x.clamp(-3, 3))).mean()


weight = torch.ones(2, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
for margin in (-1.0, -20.0):
    optimizer.zero_grad()
    loss = near((weight * torch.tensor([-8.0, 3.0])).half()) + failing((weight * margin).half()) + guarded(weight)
    loss = loss + attend(torch.nn.Identity()(weight), torch.tensor([True, False]))[1]
    loss.backward()
    optimizer.step()
