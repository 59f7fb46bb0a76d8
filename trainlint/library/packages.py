"""What the libraries around torch are called."""

from trainlint.source.words import words

FLAT_PACKAGES = {
    "transformers": "transformers",
    "trl": "trl",
    "peft": "peft",
    "accelerate": "accelerate",
    "deepspeed": "deepspeed",
    "lightning": "lightning",
    "pytorch_lightning": "lightning",
    "lightning_fabric": "lightning",
    "flash_attn": "flash_attn",
    "timm": "timm",
}
"""They export one object under many paths, so only the package and the last name count."""

KNOWN_PACKAGES = FLAT_PACKAGES.keys() - {"timm"} | words("torch torchvision torchaudio numpy scipy einops mxnet")
"""Known from these tables. Their source is never read."""

INERT_PACKAGES = KNOWN_PACKAGES | words(
    "apex tqdm wandb mlflow matplotlib seaborn pandas sklearn PIL cv2 yaml datasets tokenizers evaluate rich loguru "
    "tensorboardX torchmetrics torchinfo torchsummary huggingface_hub safetensors omegaconf click typer fire "
    "hydra absl dotenv timm IPython horovod skimage librosa soundfile h5py imageio nltk swanlab termcolor thop "
    "fvcore albumentations gym gymnasium tensorboard"
)
"""A call into these seeds nothing and trains nothing, beyond what the tables say."""

TENSOR_LOOKALIKES = words(
    "tinygrad paddle mlx mindspore oneflow jittor mxnet micrograd polars decimal tensordict keras"
)
"""Their objects have methods such as `exp` and `log`, and torch's functions do not take them."""

PLAIN_DECORATORS = words("staticmethod classmethod no_grad inference_mode autocast compile script")
"""They give the function to no other code."""
FX_TRACERS = words("symbolic_trace prepare_fx prepare_qat_fx create_feature_extractor")
SCRIPTING_CALLS = words("script to_torchscript") | FX_TRACERS
SIGNS_OF_SCRIPTING = words("ScriptModule script_method script_if_tracing is_scripting to_torchscript") | FX_TRACERS
SIGNS_OF_SEVERAL_PROCESSES = words(
    "distributed DistributedDataParallel DistributedSampler multiprocessing accelerate lightning pytorch_lightning "
    "lightning_fabric deepspeed horovod torch_xla ray submitit mpi4py colossalai fairscale ignite composer "
    "rank local_rank world_size RANK LOCAL_RANK WORLD_SIZE SLURM_PROCID SLURM_ARRAY_TASK_ID OMPI_COMM_WORLD_RANK"
)
SIGNS_OF_OWN_MASKING = words("attention_mask packing padding_free DataCollatorWithFlattening cu_seqlens cu_seq_lens_q")
"""Eager attention adds a boolean 4D mask to the scores, and may not keep packed samples apart."""
SIGNS_OF_OTHER_TENSORS = words("cfloat cdouble complex complex64 complex128 view_as_complex polar fft nested_tensor")
"""`exp` and `log` take these, and the stable functions do not."""
TIME_FIRST_LAYERS = words("Transformer TransformerEncoderLayer TransformerDecoderLayer MultiheadAttention RNN LSTM GRU")
"""Unless they are given `batch_first=True`."""

MOVED = {
    "torch.random.manual_seed": "torch.manual_seed",
    "torch.random.seed": "torch.seed",
    "torch.cuda.amp.autocast": "torch.autocast",
    "torch.amp.autocast": "torch.autocast",
    "torch.amp.autocast_mode.autocast": "torch.autocast",
    "torch.cpu.amp.autocast": "torch.autocast",
    "torch.cuda.random.manual_seed": "torch.cuda.manual_seed",
    "torch.default_generator.manual_seed": "torch.manual_seed",
    "torch.random.default_generator.manual_seed": "torch.manual_seed",
    "torch.nn.modules.Module": "torch.nn.Module",
    "torch.optim.optimizer.Optimizer": "torch.optim.Optimizer",
    "torch.cuda.amp.GradScaler": "torch.GradScaler",
    "torch.amp.GradScaler": "torch.GradScaler",
    "torch.nn.parallel.DistributedDataParallel": "torch.nn.DistributedDataParallel",
    "torch.nn.parallel.distributed.DistributedDataParallel": "torch.nn.DistributedDataParallel",
    "torch.nn.parallel.DataParallel": "torch.nn.DataParallel",
}
FLAT_MODULES = ("torch.utils.data", "torch.optim.lr_scheduler")
"""Their submodules add nothing to a name."""

MODEL_WRAPPERS = words(
    "torch.compile torch.jit.script torch.nn.DataParallel torch.nn.DistributedDataParallel "
    "torch.distributed.fsdp.FullyShardedDataParallel peft.get_peft_model peft.prepare_model_for_kbit_training "
    "torch.nn.SyncBatchNorm.convert_sync_batchnorm apex.parallel.DistributedDataParallel"
)
"""They return something that acts as their first argument."""
FLUENT_METHODS = words("to cuda cpu train eval half float bfloat16 double requires_grad_ apply type")
"""A module's methods that return the module."""
PREPARING_METHODS = words("prepare prepare_model setup setup_module setup_optimizers setup_dataloaders unwrap_model")
"""Methods of accelerate and Fabric that return their arguments, wrapped."""


MODULE_BASES = ("LightningModule", "PreTrainedModel", "ModelMixin")
"""Other libraries' subclasses of `nn.Module`."""
LAYERS_OF_ANY_KIND = words("torchvision timm transformers diffusers peft torchaudio torch_geometric")
"""What they build may hold dropout or batch normalisation."""
OTHER_FRAMEWORKS = words("tensorflow jax flax keras mxnet paddle mlx")
HANDLE_DATA = words("numpy PIL cv2 scipy pandas librosa skimage sklearn")
RECORDS = words("SimpleNamespace Namespace EasyDict")
"""Their keywords become attributes."""
ARGUMENT_PARSERS = words("parse_args parse_known_args")
RECORDERS = words("wandb swanlab mlflow logging json yaml pickle pprint tensorboardX loguru")
RECORDING_CALLS = words(
    "print str repr format info debug log write save dump sorted add_text add_hparams hasattr setattr"
)
"""These packages and functions only show or store the options that they are given."""
DATACLASS_PARSERS = words("parse_args_into_dataclasses parse_args_and_config parse parse_json_file parse_yaml_file")
CONFIG_LOADERS = words(
    "omegaconf.OmegaConf.load omegaconf.OmegaConf.merge hydra.compose yaml.safe_load yaml.load yaml.full_load json.load"
)
SPAWNERS = words("spawn start_processes")
"""They call their function with its rank, and then with `args`."""


WITHOUT_TENSORS = words("math numpy scipy logging wandb os random")

TRANSFORMS = ("torchvision.transforms.",)
"""What they are given is applied to each sample, in a loader's workers."""
