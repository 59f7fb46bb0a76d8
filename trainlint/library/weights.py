"""What torch and the libraries around it do to a model's parameters and to its saved state."""

from trainlint.source.words import words

LISTS_PARAMETERS = words("parameters named_parameters")
LAZY_ITERATORS = words("builtins.filter builtins.map builtins.zip itertools.chain itertools.filterfalse")
READS_ALL = words("builtins.list builtins.tuple builtins.set builtins.dict builtins.sum builtins.sorted")
"""They run through the iterator that they are given."""

REPLACE_PARAMETERS = {
    "peft.get_peft_model": "the adapter's weights are added",
    "torch.distributed.fsdp.fully_shard": "sharding replaces the parameters",
    "torch.distributed._composable.fsdp.fully_shard": "sharding replaces the parameters",
    "torch.distributed.fsdp.FullyShardedDataParallel": "FSDP replaces the parameters",
    "torch.nn.utils.weight_norm": "weight_norm replaces the weight",
    "torch.nn.utils.parametrizations.weight_norm": "weight_norm replaces the weight",
}
"""Functions that give their first argument parameters which an older optimizer does not hold."""
METHODS_THAT_REPLACE = {
    "add_adapter": "the adapter's weights are added",
    "to_empty": "to_empty replaces the parameters",
}

FREEZES = words("requires_grad requires_grad_ freeze")
LOADS_WEIGHTS = words("load_state_dict from_pretrained load load_from_checkpoint pretrained weights hub")

LOADS_AN_ADAPTER = ("peft.PeftModel", "peft.AutoPeftModel", "peft.PeftMixedModel")
"""The starts of the classes' names. Their `from_pretrained` freezes the adapter."""
UNFREEZES_AN_ADAPTER = words(
    "set_adapter enable_adapter_layers enable_adapters disable_adapter set_requires_grad add_adapter load_adapter "
    "get_peft_model merge_and_unload merge_adapter requires_grad requires_grad_"
)

RESTORES_EVERYTHING = words("load_state load_checkpoint")
"""Methods of accelerate and DeepSpeed."""
COUNTS_ITS_STEPS = words(
    "LambdaLR StepLR MultiStepLR LinearLR SequentialLR PolynomialLR CosineAnnealingLR CosineAnnealingWarmRestarts "
    "OneCycleLR CyclicLR get_scheduler get_linear_schedule_with_warmup get_cosine_schedule_with_warmup "
    "get_constant_schedule_with_warmup get_polynomial_decay_schedule_with_warmup"
)
"""Schedulers whose rate depends on how far the run has come."""
