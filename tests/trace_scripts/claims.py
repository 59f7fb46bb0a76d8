"""A line that ends in a comment has a static finding, and the comment is its verdict."""

import torch
import torch.nn.functional as F


def distance(a, b):
    return torch.sqrt(((a - b) ** 2).sum(-1))  # TRN108 confirmed


def root(x):
    return torch.where(x > 0.01, x.sqrt(), 10 * x)  # TRN110 confirmed


def masked_mean(losses, mask):
    return (losses * mask).sum() / mask.sum()  # TRN111 inconclusive


def flat_loss(margin):
    return -torch.log(torch.sigmoid(margin) + 1e-8).mean()  # TRN101 confirmed


def victim(margin):
    return -torch.log(torch.sigmoid(margin / (margin - 1) * (margin - 1))).mean()  # TRN101 inconclusive


def attend(scores, padding):
    return scores.masked_fill(padding, float("-inf")).softmax(-1)  # TRN203 confirmed


def unit(x):
    return x / (x.norm(dim=-1, keepdim=True) + 1e-8)  # TRN204 dismissed


def rms_norm(x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)  # TRN205 confirmed


def angles(length, inv_freq):
    t = torch.arange(length, dtype=inv_freq.dtype)  # TRN206 confirmed
    return torch.outer(t, inv_freq).sin()


def classify(logits, target):
    return F.cross_entropy(logits.softmax(-1), target)  # TRN305 confirmed


def discard(x):
    x.clamp(min=0)  # TRN509 inconclusive
    return x


calls = [
    (distance, lambda x: (x, x.detach())),
    (root, lambda x: (-x,)),
    (masked_mean, lambda x: (x, torch.ones(2, 2))),
    (flat_loss, lambda x: (-30 * x,)),
    (victim, lambda x: (x,)),
    (attend, lambda x: (x, x > 0)),
    (unit, lambda x: (x,)),
    (rms_norm, lambda x: (300 * x.half(),)),
    (angles, lambda x: (512, x[0].bfloat16())),
    (classify, lambda x: (x, torch.tensor([0, 1]))),
    (discard, lambda x: (x,)),
]
for function, arguments in calls:
    function(*arguments(torch.ones(2, 2, requires_grad=True))).sum().backward()
