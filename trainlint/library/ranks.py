"""What tells the ranks of a run apart, and which calls all of them must make."""

import re

from trainlint.source.words import words

RANK_CALLS = words("get_rank get_global_rank get_local_rank rank local_rank")
RANK_FIELDS = words("rank local_rank global_rank process_index local_process_index gpu_id RANK LOCAL_RANK SLURM_PROCID")
MAIN_FLAGS = words(
    "is_main_process is_local_main_process is_global_zero is_world_process_zero is_local_process_zero should_save"
)
"""Those of accelerate, Lightning and the Trainer."""
MAIN_DECORATORS = words("rank_zero_only on_main_process on_local_main_process")

IN_TORCH = words(
    "barrier monitored_barrier all_reduce reduce broadcast all_gather all_gather_into_tensor all_gather_object gather "
    "gather_object scatter reduce_scatter reduce_scatter_tensor all_to_all all_to_all_single broadcast_object_list "
    "new_group"
)
"""The collectives of `torch.distributed`."""
COLLECTIVE_METHODS = {
    "accelerate.Accelerator": words(
        "gather gather_for_metrics reduce pad_across_processes wait_for_everyone main_process_first"
    ),
    "lightning.Fabric": words("barrier all_gather all_reduce broadcast save"),
    "lightning.Trainer": words("save_checkpoint"),
    "deepspeed.initialize": words("save_checkpoint"),
}
UNMISTAKABLE_METHODS = words("gather_for_metrics pad_across_processes wait_for_everyone main_process_first full_tensor")
"""Nothing else has these names, so the receiver need not be known."""
OTHER_COLLECTIVES = words(
    "accelerate.gather_object accelerate.broadcast accelerate.broadcast_object_list "
    "torch.distributed.checkpoint.state_dict.get_model_state_dict"
)
SHARDED_WRAPPER = "torch.distributed.fsdp.FullyShardedDataParallel"
UNWRAPS = words("unwrap_model extract_model_from_parallel")
WRAPPING_METHODS = words("prepare prepare_model")
"""accelerate's. Fabric's wrapper refuses a call that goes around it."""
HAS_BUFFERS = words("register_buffer Buffer BatchNorm1d BatchNorm2d BatchNorm3d SyncBatchNorm")
MODELS_WITH_BUFFERS = re.compile(r"torchvision\.models\..*(?:res(?:net|next)|densenet|mobilenet|efficientnet|_bn)")
