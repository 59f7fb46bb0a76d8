"""Who seeds which random generator, what draws from one, and what does not repeat on CUDA."""

from typing import NamedTuple

from trainlint.library.frameworks import TRAINERS
from trainlint.source.words import words

EVERY_GENERATOR = words("torch numpy random")


class Seeder(NamedTuple):
    generators: frozenset[str]
    keywords: tuple[str, ...] = ("seed",)
    """Names for the seed, which may also come first. Without any, the call picks a seed itself."""
    fixed_by_default: bool = False


SEEDERS = {
    "torch.manual_seed": Seeder(words("torch")),
    "torch.seed": Seeder(words("torch"), ()),
    "torch.cuda.manual_seed": Seeder(words("cuda")),
    "torch.cuda.manual_seed_all": Seeder(words("cuda")),
    "numpy.random.seed": Seeder(words("numpy")),
    "random.seed": Seeder(words("random"), ("a",)),
    "mxnet.random.seed": Seeder(words("mxnet"), ("seed_state",)),
    "transformers.set_seed": Seeder(EVERY_GENERATOR),
    "transformers.enable_full_determinism": Seeder(EVERY_GENERATOR),
    "trl.set_seed": Seeder(EVERY_GENERATOR),
    "accelerate.set_seed": Seeder(EVERY_GENERATOR),
    "deepspeed.set_random_seed": Seeder(EVERY_GENERATOR),
    "timm.random_seed": Seeder(EVERY_GENERATOR, fixed_by_default=True),
    "lightning.seed_everything": Seeder(EVERY_GENERATOR, fixed_by_default=True),
    "lightning.Fabric.seed_everything": Seeder(EVERY_GENERATOR, fixed_by_default=True),
    "lightning.LightningCLI": Seeder(EVERY_GENERATOR, (), fixed_by_default=True),
    **dict.fromkeys(TRAINERS, Seeder(EVERY_GENERATOR, (), fixed_by_default=True)),
}

CLOCKS = words(
    "time.time time.time_ns time.perf_counter time.perf_counter_ns time.monotonic time.monotonic_ns "
    "time.localtime time.gmtime datetime.datetime.now datetime.datetime.utcnow datetime.datetime.today"
)
ENTROPY = {
    **dict.fromkeys(CLOCKS, "the clock"),
    "os.getpid": "the process id",
    **dict.fromkeys(
        words(
            "os.urandom uuid.uuid4 uuid.uuid1 secrets.randbits secrets.randbelow secrets.token_bytes "
            "random.SystemRandom torch.seed"
        ),
        "the system's entropy",
    ),
}
"""Calls that answer differently in each run."""
OWN_GENERATORS = words("random.Random numpy.random.default_rng numpy.random.RandomState numpy.random.SeedSequence")
"""They take the system's entropy unless they are given a seed."""

DRAWS = {
    **{
        f"random.{name}": "random"
        for name in words("random randint randrange getrandbits uniform choice choices sample shuffle gauss")
    },
    **{
        f"numpy.random.{name}": "numpy"
        for name in words(
            "rand randn randint random random_sample uniform normal choice shuffle permutation beta binomial"
        )
    },
    **{
        f"torch.{name}": "torch"
        for name in words("rand randn randint randperm rand_like randn_like bernoulli multinomial normal initial_seed")
    },
}
"""Calls that read a global generator."""

DISTRIBUTED_SAMPLER = "torch.utils.data.DistributedSampler"
RANK_SOURCES = words("get_rank get_world_size process_index local_process_index global_rank RANK LOCAL_RANK WORLD_SIZE")
"""By their last name: what tells one rank from another."""
DATA_LOADER = "torch.utils.data.DataLoader"
RANDOM_SAMPLERS = {
    "torch.utils.data.RandomSampler": 3,
    "torch.utils.data.SubsetRandomSampler": 1,
    "torch.utils.data.WeightedRandomSampler": 3,
}
"""With the position of their `generator` argument."""

ATTENTION_CALLS = words(
    "torch.nn.functional.scaled_dot_product_attention torch.nn.TransformerEncoderLayer "
    "torch.nn.TransformerDecoderLayer torch.nn.Transformer"
)
FLASH_CALLS = words(
    "flash_attn.flash_attn_func flash_attn.flash_attn_varlen_func flash_attn.flash_attn_qkvpacked_func "
    "flash_attn.flash_attn_kvpacked_func flash_attn.flash_attn_varlen_qkvpacked_func"
)
NONDETERMINISTIC_KERNELS = {
    **{f"torch.nn.{name}": "convolution" for name in words("Conv1d Conv2d Conv3d ConvTranspose2d")},
    **{f"torch.nn.functional.{name}": "convolution" for name in words("conv1d conv2d conv3d")},
    "torch.nn.functional.grid_sample": "grid_sample",
    "torch.nn.functional.ctc_loss": "ctc_loss",
    "torch.nn.CTCLoss": "ctc_loss",
    "torch.scatter_add": "scatter_add",
    "torch.index_add": "index_add",
}
"""Other than attention. Their forward or backward pass adds in an order that varies."""
STRICT_MODE_REFUSES = {
    **{name: kernel for name, kernel in NONDETERMINISTIC_KERNELS.items() if kernel in ("grid_sample", "ctc_loss")},
    **{f"torch.nn.{name}": name for name in words("AvgPool3d AdaptiveAvgPool3d AdaptiveMaxPool2d MaxUnpool2d")},
}
"""They have no repeatable form on CUDA, so `use_deterministic_algorithms(True)` makes them raise."""


WHOLE_SAMPLERS = {"torch.utils.data.SequentialSampler", "torch.utils.data.RandomSampler"}
"""They give each rank all of the dataset."""
