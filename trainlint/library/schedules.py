"""Where schedulers are told their length, and what DeepSpeed's own ones do."""

HORIZONS = {
    "CosineAnnealingLR": (1, "T_max"),
    "OneCycleLR": (2, "total_steps"),
    "PolynomialLR": (1, "total_iters"),
    "get_scheduler": (3, "num_training_steps"),
    "get_linear_schedule_with_warmup": (2, "num_training_steps"),
    "get_cosine_schedule_with_warmup": (2, "num_training_steps"),
    "get_cosine_with_hard_restarts_schedule_with_warmup": (2, "num_training_steps"),
    "get_polynomial_decay_schedule_with_warmup": (2, "num_training_steps"),
}
"""By their last name: the position and the keyword of the number of calls of `step` that the schedule takes."""
DECAYS = {"StepLR": "step_size", "MultiStepLR": "milestones"}
"""Each with the keyword that says after how many calls of `step` the rate drops."""

DEEPSPEED_SCHEDULES = {
    "WarmupLR": ("constant", "constant_with_warmup"),
    "WarmupDecayLR": ("linear",),
    "WarmupCosineLR": ("cosine", "cosine_with_min_lr"),
}
"""Each with the values of the Trainer's `lr_scheduler_type` that mean about the same."""
