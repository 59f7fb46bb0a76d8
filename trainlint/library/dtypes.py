"""The dtypes' names and limits."""

from typing import NamedTuple


class FloatInfo(NamedTuple):
    """As in `torch.finfo`."""

    max: float
    eps: float
    tiny: float


FLOATS = {
    "float16": FloatInfo(65504.0, 2.0**-10, 2.0**-14),
    "bfloat16": FloatInfo((2 - 2.0**-7) * 2.0**127, 2.0**-7, 2.0**-126),
    "float32": FloatInfo((2 - 2.0**-23) * 2.0**127, 2.0**-23, 2.0**-126),
    "float64": FloatInfo((2 - 2.0**-52) * 2.0**1023, 2.0**-52, 2.0**-1022),
}
"""From the narrowest range to the widest."""
HALVES = ("float16", "bfloat16")
SHORT_NAMES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64"}

DTYPES = {
    **{name: name for name in (*FLOATS, "bool", "uint8", "int8", "int16", "int32", "int64")},
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "long": "int64",
    "int": "int32",
    "FloatTensor": "float32",
    "HalfTensor": "float16",
    "DoubleTensor": "float64",
    "LongTensor": "int64",
    "BoolTensor": "bool",
    "ByteTensor": "uint8",
}
"""By their name in `torch`."""
