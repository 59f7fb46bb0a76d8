"""The one table of operations. Rules, fixes and the probe read the same rows."""

from __future__ import annotations

import math
from typing import NamedTuple

from trainlint.source.words import words

UNIT, SIGNED_UNIT, NON_NEGATIVE, NON_POSITIVE = (0, 1), (-1, 1), (0, math.inf), (-math.inf, 0)


class Row(NamedTuple):
    operands: str = "input"
    """The positional ones in order. `*` takes any number more."""
    dtype: str = "float"
    """Of the result: `float`, `promoted` from the operands, `like` the input, `default`, `python`, or a dtype."""
    autocast: str = ""
    """What CUDA's autocast does to it. `lifts_unless_told` yields to `dtype=`; `ends_lifted` calls a lifted one."""
    range: tuple[float, float] | None = None
    """Of the result, whatever the operands."""
    singular: str = ""
    """Where its derivative is not finite: at `zero`, at and below zero as a `root`, or at plus and minus `one`."""
    traits: str = ""
    """The sets below the table say what each means."""
    spelled: str = ""
    """Its other names."""


_ROWS = {
    "log": Row(autocast="lifts", singular="zero", traits="elementwise"),
    "log2 log10 log1p exp expm1 reciprocal": Row(autocast="lifts", traits="elementwise"),
    "sqrt": Row(singular="root", traits="elementwise"),
    "rsqrt": Row(autocast="lifts", singular="root", traits="elementwise"),
    "square": Row(dtype="promoted", autocast="ends_lifted", traits="elementwise"),
    "abs": Row(dtype="promoted", traits="elementwise numpy", spelled="absolute"),
    "neg": Row(dtype="promoted", traits="elementwise", spelled="negative"),
    "sign": Row(dtype="promoted", range=SIGNED_UNIT, traits="elementwise"),
    "logical_not": Row(dtype="bool", range=UNIT, traits="elementwise"),
    "isnan isfinite": Row(dtype="bool", range=UNIT),
    "sigmoid": Row(traits="elementwise keeps_result", spelled="expit"),
    "logsigmoid": Row(range=NON_POSITIVE, traits="elementwise function keeps_input"),
    "tanh atan ceil": Row(traits="elementwise"),
    "sin cos erf": Row(range=SIGNED_UNIT, traits="elementwise"),
    "acos": Row(autocast="lifts", range=(0, math.pi), singular="one", traits="elementwise", spelled="arccos"),
    "asin": Row(autocast="lifts", singular="one", traits="elementwise", spelled="arcsin"),
    "floor": Row(traits="elementwise no_gradient"),
    "round": Row(traits="elementwise numpy"),
    "float": Row(dtype="float32", traits="cast"),
    "double": Row(dtype="float64", traits="cast"),
    "half": Row(dtype="float16", traits="cast"),
    "bfloat16": Row(dtype="bfloat16", traits="cast"),
    "long": Row(dtype="int64", traits="cast no_gradient"),
    "int": Row(dtype="int32", traits="cast no_gradient"),
    "bool": Row(dtype="bool", range=UNIT, traits="cast no_gradient"),
    "cpu": Row(dtype="promoted", traits="copy numpy"),
    "detach": Row(dtype="promoted", traits="copy no_gradient"),
    "item tolist": Row(dtype="python", traits="no_gradient"),
    "numpy": Row(traits="no_gradient"),
    "t": Row(dtype="promoted", traits="transpose"),
    "relu": Row("input inplace", dtype="promoted", traits="elementwise"),
    "silu": Row("input inplace", traits="elementwise function"),
    "relu6": Row("input inplace", range=(0, 6), traits="elementwise"),
    "gelu": Row("input approximate", traits="elementwise function"),
    "softplus": Row("input beta threshold", autocast="lifts", traits="elementwise function keeps_input"),
    "hardtanh": Row("input min_val max_val inplace", traits="elementwise"),
    "nan_to_num": Row("input nan posinf neginf", traits="elementwise"),
    "add": Row("input other", dtype="promoted", traits="elementwise numpy"),
    "sub": Row("input other", dtype="promoted", traits="elementwise numpy", spelled="subtract"),
    "mul": Row("input other", dtype="promoted", traits="elementwise numpy", spelled="multiply"),
    "div": Row("input other", singular="zero", traits="elementwise numpy", spelled="divide true_divide"),
    "floordiv mod maximum minimum logical_and logical_or": Row("input other", dtype="promoted", traits="elementwise"),
    "matmul bmm mm": Row("input other", autocast="lowers", traits="product"),
    "dot": Row("input other", dtype="promoted", autocast="widens", traits="numpy"),
    "outer": Row("input other", dtype="promoted"),
    "atan2": Row("input other", autocast="widens", traits="elementwise"),
    "eq ne lt le gt ge": Row("input other", dtype="bool", range=UNIT, traits="elementwise comparison numpy"),
    "pow": Row("input exponent", dtype="promoted", autocast="lifts", singular="root", traits="elementwise numpy"),
    "lerp": Row("input end weight", dtype="promoted", traits="elementwise"),
    "softmax": Row("input dim dtype", autocast="lifts_unless_told", range=UNIT, traits="keeps_result"),
    "log_softmax": Row("input dim dtype", autocast="lifts_unless_told", range=NON_POSITIVE, traits="keeps_result"),
    "sum prod": Row("input dim keepdim", dtype="promoted", autocast="lifts_unless_told", traits="numpy"),
    "mean": Row("input dim keepdim", traits="numpy"),
    "logsumexp": Row("input dim keepdim", autocast="lifts", traits="keeps_result keeps_input"),
    "amax amin": Row("input dim keepdim", dtype="promoted"),
    "argmax argmin": Row("input dim keepdim", dtype="int64", range=NON_NEGATIVE, traits="numpy no_gradient"),
    "any all": Row("input dim keepdim", dtype="bool", range=UNIT, traits="numpy"),
    "max min": Row("input dim keepdim", dtype="promoted", traits="numpy"),
    "cumsum": Row("input dim", dtype="promoted", autocast="lifts_unless_told", traits="numpy"),
    "cumprod": Row("input dim", autocast="lifts_unless_told", traits="numpy"),
    "var std": Row("input dim unbiased keepdim", range=NON_NEGATIVE, traits="numpy"),
    "norm": Row("input p dim keepdim", autocast="lifts_unless_told", range=NON_NEGATIVE, spelled="vector_norm"),
    "normalize": Row("input p dim eps", autocast="ends_lifted", range=SIGNED_UNIT, traits="function"),
    "cosine_similarity": Row("input other dim eps", autocast="lifts", range=SIGNED_UNIT, traits="function"),
    "clamp": Row("input min max", dtype="promoted", traits="elementwise clamp numpy", spelled="clip"),
    "clamp_min": Row("input min", dtype="promoted", traits="elementwise clamp"),
    "clamp_max": Row("input max", dtype="promoted", traits="elementwise clamp"),
    "where": Row("condition input other", dtype="promoted", traits="elementwise"),
    "masked_fill": Row("input mask value", dtype="promoted", traits="elementwise"),
    "masked_select": Row("input mask", dtype="promoted", traits="selection"),
    "fill": Row("input value", dtype="promoted", traits="elementwise numpy"),
    "full": Row("size value", dtype="default", traits="function"),
    "full_like": Row("input value", dtype="like"),
    "new_full": Row("input size value", dtype="like"),
    "zeros_like ones_like empty_like randn_like": Row(dtype="like"),
    "rand_like": Row(dtype="like", range=UNIT),
    "new_tensor": Row("input data", dtype="like"),
    "tensor from_numpy": Row("data", traits="wrapper function no_gradient"),
    "as_tensor": Row("data", traits="wrapper function"),
    "parameter": Row("data requires_grad", traits="wrapper function", spelled="Parameter"),
    "buffer": Row("data", traits="wrapper function no_gradient", spelled="Buffer register_buffer"),
    "zeros ones empty randn linspace": Row("*", dtype="default", traits="function"),
    "rand eye": Row("*", dtype="default", range=UNIT, traits="function"),
    "arange": Row("*", traits="function no_gradient"),
    "randint randperm": Row("*", dtype="int64", traits="function"),
    "einsum": Row("*", autocast="lowers", traits="product function"),
    "new_zeros new_ones new_empty": Row("input *", dtype="like"),
    "tril triu": Row("input diagonal", dtype="promoted"),
    "one_hot": Row("input num_classes", dtype="int64", range=UNIT, traits="function no_gradient"),
    "to": Row("input *", dtype="promoted", traits="cast numpy"),
    "type": Row("input *", dtype="promoted", traits="cast numpy", spelled="astype"),
    "cuda": Row("input *", dtype="promoted", traits="copy numpy"),
    "type_as": Row("input other", dtype="promoted", traits="cast"),
    "expand_as": Row("input other", dtype="promoted", traits="selection"),
    "view_as reshape_as": Row("input other", dtype="promoted", traits="reshape"),
    "view reshape ravel": Row("input *", dtype="promoted", traits="reshape numpy"),
    "permute rearrange movedim": Row("input *", dtype="promoted", traits="transpose"),
    "expand tile repeat_interleave": Row("input *", dtype="promoted", traits="selection"),
    "repeat": Row("input *", dtype="promoted", traits="selection numpy"),
    "unflatten": Row("input *", dtype="promoted", traits="reshape"),
    "contiguous pin_memory requires_grad": Row("input *", dtype="promoted", traits="copy"),
    "clone": Row("input *", dtype="promoted", traits="copy numpy", spelled="copy"),
    "flatten": Row("input start_dim end_dim", dtype="promoted", traits="reshape numpy"),
    "squeeze": Row("input dim", dtype="promoted", traits="reshape numpy"),
    "unsqueeze": Row("input dim", dtype="promoted", traits="reshape"),
    "unbind": Row("input dim", dtype="promoted", traits="selection"),
    "transpose": Row("input dim0 dim1", dtype="promoted", traits="transpose numpy", spelled="swapaxes"),
    "narrow": Row("input dim start length", dtype="promoted", traits="selection"),
    "chunk": Row("input size dim", dtype="promoted", traits="selection"),
    "split": Row("input size dim", dtype="promoted", traits="selection numpy"),
    "gather index_select": Row("input dim index", dtype="promoted", traits="selection"),
    "roll": Row("input shifts dims", dtype="promoted", traits="selection"),
    "pad": Row("input pad mode value", dtype="promoted", traits="function"),
    "cat": Row("tensors dim", traits="function", spelled="concat concatenate"),
    "stack": Row("tensors dim", traits="function"),
    "size": Row("input dim", dtype="python", range=NON_NEGATIVE, traits="no_gradient"),
    "dim": Row(dtype="python", range=NON_NEGATIVE),
    "numel": Row(dtype="python", range=NON_NEGATIVE, traits="no_gradient"),
    "finfo iinfo": Row("dtype", dtype="python", traits="function"),
    "linear": Row("input weight bias", autocast="lowers", traits="product function"),
    "dropout dropout1d dropout2d dropout3d": Row("input p training inplace", traits="function"),
    "layer_norm": Row("input normalized_shape weight bias eps", autocast="lifts", traits="function"),
    "scaled_dot_product_attention": Row(
        "query key value attn_mask dropout_p is_causal", autocast="lowers", traits="product function"
    ),
    "cross_entropy": Row(
        "input target weight size_average ignore_index reduce reduction",
        autocast="ends_lifted",
        range=NON_NEGATIVE,
        traits="loss function",
    ),
    "nll_loss": Row(
        "input target weight size_average ignore_index reduce reduction", autocast="lifts", traits="loss function"
    ),
    "binary_cross_entropy": Row(
        "input target weight size_average reduce reduction", autocast="bans", traits="loss function"
    ),
    "binary_cross_entropy_with_logits": Row(
        "input target weight size_average reduce reduction", autocast="lifts", traits="loss function keeps_input"
    ),
    "kl_div": Row("input target size_average reduce reduction", autocast="lifts", traits="loss function"),
    "mse_loss l1_loss smooth_l1_loss": Row(
        "input target size_average reduce reduction", autocast="lifts", range=NON_NEGATIVE, traits="loss function"
    ),
    "scatter_add": Row("input *", autocast="widens"),
    "index_add": Row("input *"),
    "interpolate grid_sample ctc_loss adaptive_avg_pool2d": Row("input *", traits="function"),
    "conv1d conv2d conv3d": Row("input *", autocast="lowers", traits="product function"),
    "meshgrid": Row("tensors *", dtype="promoted", traits="function"),
    "getitem": Row("input index", dtype="promoted", traits="selection function"),
    "setitem": Row("input index value", dtype="promoted", traits="function"),
    "slice": Row("start stop step", traits="function"),
    "invert pos": Row(dtype="promoted", traits="elementwise"),
    "not": Row(),
    "xor": Row("input other", dtype="promoted", traits="function"),
}
OPERATIONS = {name: row for names, row in _ROWS.items() for name in names.split()}
OPERANDS = {name: tuple(row.operands.split()) for name, row in OPERATIONS.items()}
SYNONYMS = {other: name for name, row in OPERATIONS.items() for other in row.spelled.split()}
KEYWORD_SYNONYMS = {"axis": "dim", "keepdims": "keepdim", "fill_value": "value", "ord": "p", "tensor": "data"}

NAMESPACES = {
    **dict.fromkeys(
        (
            "torch",
            "torch.nn",
            "torch.nn.functional",
            "torch.nn.parameter",
            "torch.special",
            "torch.linalg",
            "einops",
        ),
        "torch",
    ),
    "torch.Tensor": "torch",
    "numpy": "numpy",
    "numpy.linalg": "numpy",
    "scipy.special": "numpy",
    "math": "python",
}
"""Where operations live, and the library that computes them."""

VIEW_ATTRIBUTES = words("data T mT")

DESCRIBE_A_TENSOR = words("shape dtype device ndim")


_OTHER_KERNELS = {
    "lowers": words(
        "addbmm addmm addmv addr baddbmm chain_matmul conv_transpose1d conv_transpose2d conv_transpose3d "
        "convolution linalg_multi_dot linalg_vecdot mv prelu"
    ),
    "lifts": words(
        "cdist cosh cosine_embedding_loss dist erfinv frobenius_norm group_norm hinge_embedding_loss "
        "huber_loss margin_ranking_loss multi_margin_loss multilabel_margin_loss "
        "nll_loss2d nuclear_norm pdist poisson_nll_loss renorm rms_norm sinh soft_margin_loss "
        "tan triplet_margin_loss"
    ),
    "lifts_unless_told": words("linalg_matrix_norm linalg_vector_norm"),
    "widens": words("addcdiv addcmul bilinear cross grid_sampler index_put tensordot vdot"),
}
"""On autocast's lists, and not otherwise known to the analysis."""
OTHER_PURE = words(
    "acosh adaptive_avg_pool1d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d addcdiv addcmul addmm "
    "aminmax argsort asinh atanh avg_pool1d avg_pool2d avg_pool3d baddbmm broadcast_to cdist celu copysign cosh "
    "count_nonzero cross cummax cummin diag diag_embed diagonal diff dist elu erfc erfinv exp2 fill_diagonal flip "
    "fliplr flipud floor_divide fmax fmin fmod frac hardsigmoid hardswish hstack hypot index_fill inner "
    "is_floating_point isclose isinf isneginf kthvalue leaky_relu lgamma logaddexp logcumsumexp logical_xor logit "
    "masked_scatter max_pool1d max_pool2d max_pool3d median mish mv nanmean nansum nonzero pairwise_distance pdist "
    "promote_types quantile remainder renorm result_type rms_norm scatter select selu sinh softmin softsign sort "
    "std_mean take take_along_dim tan tanhshrink tensordot threshold topk trace trunc var_mean vstack xlogy"
)
"""Functions and methods of torch's without any effect. No rule asks about them, and the probe runs them."""
AUTOCAST = {
    policy: _OTHER_KERNELS.get(policy, frozenset())
    | {name for name, row in OPERATIONS.items() if row.autocast == policy}
    for policy in ("lowers", "lifts", "lifts_unless_told", "widens", "bans")
}


def _having(trait: str) -> frozenset[str]:
    return frozenset(name for name, row in OPERATIONS.items() if trait in row.traits.split())


def _giving(dtype: str) -> frozenset[str]:
    return frozenset(name for name, row in OPERATIONS.items() if row.dtype == dtype)


COPIES = _having("copy")
"""Same elements in the same places, with the same dtype."""
CASTS = _having("cast")
FIXED_CASTS = {name: OPERATIONS[name].dtype for name in CASTS if OPERATIONS[name].dtype != "promoted"}
WRAPPERS = _having("wrapper")
"""They make a tensor of their `data`."""
RESHAPES = _having("reshape")
"""Same elements in the same order."""
TRANSPOSES = _having("transpose")
LAYOUT = RESHAPES | TRANSPOSES | _having("selection")
"""They move, pick or repeat elements and change none."""
SAME_ELEMENTS = COPIES | CASTS | LAYOUT
MAY_SHARE_MEMORY = (SAME_ELEMENTS | words("dropout numpy")) - words("clone gather index_select masked_select repeat")
KEEP_THEIR_RESULT, KEEP_THEIR_INPUT = _having("keeps_result"), _having("keeps_input")
"""For the backward pass, which fails if that tensor has been changed in place since."""
ELEMENTWISE, CLAMPS, COMPARISONS, PRODUCTS = map(_having, ("elementwise", "clamp", "comparison", "product"))
LOSSES = _having("loss")
TOKEN_LOSSES = words("cross_entropy nll_loss")
BOOLEAN_RESULTS = _giving("bool") - CASTS
CONSTRUCTORS, LIKE_CONSTRUCTORS = _giving("default"), _giving("like")
WITHOUT_GRADIENT = _having("no_gradient") | BOOLEAN_RESULTS | CONSTRUCTORS | LIKE_CONSTRUCTORS
SINGULAR = frozenset(name for name, row in OPERATIONS.items() if row.singular)
FUNCTIONS_ONLY = _having("function")
"""Tensors have no method of these names."""
NUMPY_METHODS = _having("numpy")
"""Arrays, strings, data frames or modules have these too, so they do not prove a tensor."""

NORMALIZE_EPSILON = 1e-12
"""The default `eps` of `normalize`."""
