"""The only library names that an excerpt may run. All others become free values, which do nothing."""

from __future__ import annotations

from trainlint.api import randomness, words

from .plan import LIBRARY


def as_they_are(names: frozenset[str] | set[str], prefix: str = "") -> dict[str, str]:
    return {prefix + name: f"{LIBRARY}.{(prefix + name).removeprefix('builtins.')}" for name in names}


BUILTINS = words(
    "abs all any bool dict divmod enumerate filter float hasattr hash int isinstance iter len list map max min next "
    "reversed round set setattr slice sorted str sum tuple zip"
)

PYTHON = {
    **as_they_are(BUILTINS, "builtins."),
    **as_they_are(words("ceil floor sqrt log log2 exp cos pi inf"), "math."),
    **as_they_are(words("add sub truediv iadd isub itruediv itemgetter"), "operator."),
    **as_they_are(words("chain count cycle islice repeat"), "itertools."),
    **as_they_are(words("no_grad is_grad_enabled float16 half bfloat16 float32"), "torch."),
    **as_they_are(words("collections.deque functools.partial")),
    "torch.inference_mode": f"{LIBRARY}.torch.no_grad",
    "torch.set_grad_enabled": "scene.set_grad_enabled",
    "builtins.getattr": f"{LIBRARY}.member",
    "builtins.range": f"{LIBRARY}.counted",
    "tqdm.trange": f"{LIBRARY}.counted",
    "tqdm.auto.trange": f"{LIBRARY}.counted",
}
RANDOMNESS = {
    **as_they_are({*randomness.ENTROPY, *randomness.DRAWS, *randomness.OWN_GENERATORS, "torch.Generator"}),
    "os.getpid": "scene.process_id",
    **as_they_are({"int.from_bytes"}, "builtins."),
}
DATA = {
    **as_they_are(words("get_worker_info BatchSampler"), "torch.utils.data."),
    **{name: f"scene.sampler({LIBRARY}.{name})" for name in randomness.RANDOM_SAMPLERS},
    "torch.utils.data.DistributedSampler": "scene.DistributedSampler",
}
_TENSORS = words("tensor zeros ones empty full eye rand randn Tensor FloatTensor")


def constructor(name: str) -> str | None:
    """Code for the name, if it builds a layer or a tensor, or only sets up its weights."""
    package, _, last = name.rpartition(".")
    if package == "torch.nn.init" or (
        package.startswith("torch.nn.utils") and last.endswith(("weight_norm", "spectral_norm"))
    ):
        return f"{LIBRARY}.as_it_is"
    is_layer = package == "torch.nn" and last[:1].isupper() and "Parallel" not in last
    return f"{LIBRARY}.{name}" if is_layer or (package == "torch" and last in _TENSORS) else None
