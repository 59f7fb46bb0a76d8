"""An additive mask that gives NaN in fp16 wherever a whole block is padding."""

import torch


def attend(query, key, value, keep):
    scores = query @ key.transpose(-1, -2)
    bias = torch.where(keep, 0.0, -1e10)
    scores += bias
    return scores.float().softmax(dim=-1).type_as(value) @ value
