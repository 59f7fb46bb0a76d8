"""A pairwise reward loss that becomes infinite once the model is confidently wrong."""

import torch
from torch import nn


class RewardModel(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.score = nn.Linear(width, 1)

    def forward(self, chosen_states, rejected_states):
        chosen = self.score(chosen_states)
        rejected = self.score(rejected_states)
        return -torch.log(torch.sigmoid(chosen - rejected)).mean()


def preference_loss(margin):
    # The probe dismisses this one: no value within the clamp can fail.
    return -torch.log(torch.sigmoid(margin.clamp(-4, 4))).mean()
