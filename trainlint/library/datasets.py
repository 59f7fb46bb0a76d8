"""How datasets are split, and which transforms augment."""

import re

SPLIT, SUBSET = "torch.utils.data.random_split", "torch.utils.data.Subset"
SUBSET_SAMPLER = "torch.utils.data.SubsetRandomSampler"
CHOOSE_ROWS = ("select", "take", "skip")
KEEP_THE_ROWS = ("map", "shuffle", "with_format", "with_transform", "remove_columns")
"""Methods of a Hugging Face dataset."""
PLAIN = ("torchvision.datasets.", "torch.utils.data.TensorDataset")
"""Their samples are tuples, and equal arguments give equal data."""
WHOLE_SAMPLERS = (".RandomSampler", ".SequentialSampler", ".DistributedSampler")
COMPOSES = re.compile(r"(?:torchvision|albumentations)\..*Compose$")
AUGMENTS = re.compile(
    r"torchvision\.transforms\.(?:\w+\.)?(?:Random(?!Order)\w+|ColorJitter|\w+Augment\w*|AugMix)$"
    r"|albumentations\.(?:Random\w+|\w+Flip|ShiftScaleRotate|ColorJitter)$"
)
