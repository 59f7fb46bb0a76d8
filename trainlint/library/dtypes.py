"""The dtypes' limits, and what CUDA's autocast does to each operator."""

from typing import NamedTuple

from trainlint.source.words import words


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

AUTOCAST_LOWERS = words(
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution linear matmul mm bmm mv "
    "addmm addmv addr addbmm baddbmm einsum chain_matmul linalg_multi_dot linalg_vecdot prelu "
    "scaled_dot_product_attention"
)
AUTOCAST_LIFTS = words(
    "exp expm1 log log2 log10 log1p pow reciprocal rsqrt acos asin sinh cosh tan erfinv softplus logsumexp "
    "layer_norm group_norm rms_norm frobenius_norm nuclear_norm cosine_similarity dist cdist pdist renorm "
    "nll_loss nll_loss2d poisson_nll_loss kl_div mse_loss l1_loss smooth_l1_loss huber_loss "
    "binary_cross_entropy_with_logits margin_ranking_loss hinge_embedding_loss cosine_embedding_loss "
    "soft_margin_loss triplet_margin_loss multi_margin_loss multilabel_margin_loss"
)
AUTOCAST_LIFTS_UNLESS_TOLD = words(
    "softmax log_softmax sum prod cumsum cumprod norm linalg_vector_norm linalg_matrix_norm"
)
"""To float32, unless the call passes `dtype=`."""
AUTOCAST_WIDENS = words("addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add")
AUTOCAST_BANS = words("binary_cross_entropy")
LIFTED_COMPOSITES = words("square normalize cross_entropy")
"""Not on autocast's lists, but they end in an operator that is lifted."""
