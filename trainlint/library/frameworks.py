"""What training frameworks do on the user's behalf."""

from __future__ import annotations

from typing import NamedTuple

from trainlint.library.precision import Precision
from trainlint.source.words import words

TRAINERS = words(
    "transformers.Trainer transformers.Seq2SeqTrainer trl.SFTTrainer trl.DPOTrainer trl.GRPOTrainer "
    "trl.RewardTrainer trl.PPOTrainer trl.KTOTrainer trl.ORPOTrainer trl.CPOTrainer trl.RLOOTrainer"
)
"""The transformers Trainer and its kin. They seed every generator when they are built."""

TRAINER_SETTINGS = words(
    "transformers.TrainingArguments transformers.Seq2SeqTrainingArguments trl.SFTConfig trl.DPOConfig "
    "trl.GRPOConfig trl.RewardConfig trl.PPOConfig trl.KTOConfig trl.ORPOConfig trl.CPOConfig trl.RLOOConfig"
)

LIGHTNING_RUNNERS = words("lightning.Trainer lightning.Fabric")

HOOKS = (
    "prepare_data",
    "setup",
    "configure_optimizers",
    "train_dataloader",
    "on_fit_start",
    "on_train_start",
    "training_step",
    "compute_loss",
    "forward",
)
"""Methods that a framework calls once it is given the object."""


OTHER_HOOKS = words("val_dataloader test_dataloader validation_step test_step predict_step")
PER_BATCH_HOOK = "training_step"
"""Lightning calls it in a loop, and differentiates what it returns."""


class Framework(NamedTuple):
    trains: tuple[str, ...] = ()
    """The methods that run the whole loop."""
    shards: tuple[str, ...] = ()
    """The methods that split a loader among the ranks, and tell its sampler the epoch."""
    averages: bool | tuple[str, ...] = False
    """Whether its `backward` divides by the number of micro-batches: always, or once given one of these keywords."""
    clears: bool = False
    """Whether its `step` clears the gradients."""
    precision: tuple[str, ...] = ()
    """The keywords that choose the precision."""
    is_configured_outside: bool = False
    """Whether a launcher or a file may choose the precision where the code does not."""


FRAMEWORKS = {
    "accelerate.Accelerator": Framework(
        shards=("prepare", "prepare_data_loader"),
        averages=("gradient_accumulation_steps", "gradient_accumulation_plugin", "deepspeed_plugin"),
        precision=("mixed_precision",),
        is_configured_outside=True,
    ),
    "lightning.Fabric": Framework(shards=("setup_dataloaders",), precision=("precision",)),
    "lightning.Trainer": Framework(trains=("fit",), shards=("fit",), precision=("precision",)),
    "lightning.LightningCLI": Framework(is_configured_outside=True),
    "deepspeed.initialize": Framework(averages=True, clears=True, is_configured_outside=True),
    "apex.amp.initialize": Framework(precision=("opt_level",), is_configured_outside=True),
    **dict.fromkeys(TRAINERS, Framework(trains=("train",))),
}
SHARDING_METHODS = frozenset(method for each in FRAMEWORKS.values() for method in each.shards)
DATA_PARALLEL = words(
    "torch.nn.DistributedDataParallel torch.distributed.fsdp.FullyShardedDataParallel "
    "apex.parallel.DistributedDataParallel"
)
PRECISION_WORDS = {
    **dict.fromkeys(("16", "fp16", "16-mixed", "O1"), (Precision.AMP_FP16,)),
    **dict.fromkeys(("bf16", "bf16-mixed"), (Precision.AMP_BF16,)),
    **dict.fromkeys(("16-true", "O2", "O3"), (Precision.FP16,)),
    "bf16-true": (Precision.BF16,),
    **dict.fromkeys(("no", "32", "32-true", "64", "64-true", "O0"), ()),
}
"""The values of a framework's precision keyword."""
PRECISION_OPTIONS = words("precision mixed_precision fp16 bf16 amp use_amp half dtype torch_dtype")
