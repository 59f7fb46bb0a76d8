"""Operations: their canonical names, their operands, and the ways in which people spell them."""

from typing import NamedTuple

from trainlint.source.words import words


def _table(rows: dict[str, str]) -> dict[str, tuple[str, ...]]:
    return {name: tuple(operands.split()) for names, operands in rows.items() for name in names.split()}


OPERANDS = _table(
    {
        "log log2 log10 log1p exp expm1 sqrt rsqrt square abs neg reciprocal sign logical_not isnan isfinite": "input",
        "sigmoid logsigmoid tanh sin cos acos asin atan erf floor ceil round": "input",
        "float double half bfloat16 long int bool cpu detach item numpy tolist t": "input",
        "relu silu relu6": "input inplace",
        "gelu": "input approximate",
        "softplus": "input beta threshold",
        "hardtanh": "input min_val max_val inplace",
        "nan_to_num": "input nan posinf neginf",
        "add sub mul div floordiv mod matmul bmm mm dot outer maximum minimum atan2": "input other",
        "eq ne lt le gt ge logical_and logical_or": "input other",
        "pow": "input exponent",
        "lerp": "input end weight",
        "softmax log_softmax": "input dim dtype",
        "sum mean prod logsumexp amax amin argmax argmin any all max min": "input dim keepdim",
        "cumsum cumprod": "input dim",
        "var std": "input dim unbiased keepdim",
        "norm": "input p dim keepdim",
        "normalize": "input p dim eps",
        "cosine_similarity": "input other dim eps",
        "clamp": "input min max",
        "clamp_min": "input min",
        "clamp_max": "input max",
        "where": "condition input other",
        "masked_fill": "input mask value",
        "masked_select": "input mask",
        "fill": "input value",
        "full": "size value",
        "full_like": "input value",
        "new_full": "input size value",
        "zeros_like ones_like empty_like rand_like randn_like": "input",
        "new_tensor": "input data",
        "tensor as_tensor from_numpy": "data",
        "parameter": "data requires_grad",
        "buffer": "data",
        "zeros ones empty rand randn eye arange linspace randint randperm einsum": "*",
        "new_zeros new_ones new_empty": "input *",
        "tril triu": "input diagonal",
        "one_hot": "input num_classes",
        "to type cuda": "input *",
        "type_as expand_as view_as reshape_as": "input other",
        "view reshape permute expand repeat unflatten rearrange tile repeat_interleave movedim": "input *",
        "contiguous clone pin_memory requires_grad ravel": "input *",
        "flatten": "input start_dim end_dim",
        "squeeze unsqueeze unbind": "input dim",
        "transpose": "input dim0 dim1",
        "narrow": "input dim start length",
        "chunk split": "input size dim",
        "gather index_select": "input dim index",
        "roll": "input shifts dims",
        "pad": "input pad mode value",
        "cat stack": "tensors dim",
        "size": "input dim",
        "dim numel": "input",
        "finfo iinfo": "dtype",
        "linear": "input weight bias",
        "dropout dropout1d dropout2d dropout3d": "input p training inplace",
        "layer_norm": "input normalized_shape weight bias eps",
        "scaled_dot_product_attention": "query key value attn_mask dropout_p is_causal",
        "cross_entropy nll_loss": "input target weight size_average ignore_index reduce reduction",
        "binary_cross_entropy binary_cross_entropy_with_logits": "input target weight size_average reduce reduction",
        "kl_div mse_loss l1_loss smooth_l1_loss": "input target size_average reduce reduction",
        "scatter_add index_add interpolate grid_sample ctc_loss adaptive_avg_pool2d conv1d conv2d conv3d": "input *",
        "getitem": "input index",
        "setitem": "input index value",
        "slice": "start stop step",
        "invert pos not": "input",
    }
)
"""Positional operands in order. `*` takes any number more."""

SYNONYMS = {
    "expit": "sigmoid",
    "clip": "clamp",
    "arccos": "acos",
    "arcsin": "asin",
    "absolute": "abs",
    "negative": "neg",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "true_divide": "div",
    "concat": "cat",
    "concatenate": "cat",
    "swapaxes": "transpose",
    "vector_norm": "norm",
    "astype": "type",
    "copy": "clone",
    "Parameter": "parameter",
    "Buffer": "buffer",
    "register_buffer": "buffer",
}

KEYWORD_SYNONYMS = {"axis": "dim", "keepdims": "keepdim", "fill_value": "value", "ord": "p", "tensor": "data"}

FUNCTIONS_ONLY = words(
    "zeros ones empty full rand randn eye arange linspace randint randperm einsum tensor as_tensor from_numpy "
    "cat stack finfo iinfo linear dropout dropout1d dropout2d dropout3d layer_norm normalize pad one_hot gelu silu "
    "cross_entropy nll_loss binary_cross_entropy binary_cross_entropy_with_logits kl_div mse_loss l1_loss "
    "smooth_l1_loss scaled_dot_product_attention interpolate grid_sample ctc_loss conv1d conv2d conv3d softplus "
    "cosine_similarity adaptive_avg_pool2d parameter buffer slice getitem setitem logsigmoid"
)
"""Tensors have no method of these names."""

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


class Layer(NamedTuple):
    """A module without weights that applies one operation."""

    operation: str
    settings: str = ""
    """The constructor's positional parameters."""


_LOSS_SETTINGS = "size_average reduce reduction"
LAYERS = {
    "Sigmoid": Layer("sigmoid"),
    "LogSigmoid": Layer("logsigmoid"),
    "Tanh": Layer("tanh"),
    "ReLU": Layer("relu", "inplace"),
    "ReLU6": Layer("relu6", "inplace"),
    "Hardtanh": Layer("hardtanh", "min_val max_val inplace"),
    "Softplus": Layer("softplus", "beta threshold"),
    "Softmax": Layer("softmax", "dim"),
    "LogSoftmax": Layer("log_softmax", "dim"),
    "Dropout": Layer("dropout", "p inplace"),
    "CosineSimilarity": Layer("cosine_similarity", "dim eps"),
    "CrossEntropyLoss": Layer("cross_entropy", "weight size_average ignore_index reduce reduction"),
    "NLLLoss": Layer("nll_loss", "weight size_average ignore_index reduce reduction"),
    "BCELoss": Layer("binary_cross_entropy", f"weight {_LOSS_SETTINGS}"),
    "BCEWithLogitsLoss": Layer("binary_cross_entropy_with_logits", f"weight {_LOSS_SETTINGS}"),
    "KLDivLoss": Layer("kl_div", _LOSS_SETTINGS),
    "MSELoss": Layer("mse_loss", _LOSS_SETTINGS),
    "L1Loss": Layer("l1_loss", _LOSS_SETTINGS),
    "SmoothL1Loss": Layer("smooth_l1_loss", _LOSS_SETTINGS),
}

OPERATOR_SYMBOLS = {
    "Add": ("add", "+"),
    "Subtract": ("sub", "-"),
    "Multiply": ("mul", "*"),
    "Divide": ("div", "/"),
    "FloorDivide": ("floordiv", "//"),
    "Modulo": ("mod", "%"),
    "Power": ("pow", "**"),
    "MatrixMultiply": ("matmul", "@"),
    "LeftShift": ("lshift", "<<"),
    "RightShift": ("rshift", ">>"),
    "BitAnd": ("logical_and", "&"),
    "BitOr": ("logical_or", "|"),
    "BitXor": ("xor", "^"),
    "And": ("and", "and"),
    "Or": ("or", "or"),
    "Plus": ("pos", "+"),
    "Minus": ("neg", "-"),
    "BitInvert": ("invert", "~"),
    "Not": ("not", "not"),
    "Equal": ("eq", "=="),
    "NotEqual": ("ne", "!="),
    "LessThan": ("lt", "<"),
    "LessThanEqual": ("le", "<="),
    "GreaterThan": ("gt", ">"),
    "GreaterThanEqual": ("ge", ">="),
    "Is": ("is", "is"),
    "IsNot": ("is_not", "is not"),
    "In": ("in", "in"),
    "NotIn": ("not_in", "not in"),
}
"""By LibCST class."""
OPERATOR_NAMES = {node: name for node, (name, _) in OPERATOR_SYMBOLS.items()}
SYMBOLS = dict(OPERATOR_SYMBOLS.values())

CONTAINER_MUTATORS = words("append extend insert update setdefault sort")

COPIES = words("clone contiguous cpu cuda detach pin_memory requires_grad")
"""Same elements in the same places, with the same dtype."""
FIXED_CASTS = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "bool": "bool",
}
CASTS = words("to type type_as") | FIXED_CASTS.keys()
WRAPPERS = words("tensor as_tensor from_numpy parameter buffer")
"""They make a tensor of their `data`."""
RESHAPES = words("view reshape flatten unflatten squeeze unsqueeze view_as reshape_as ravel")
"""Same elements in the same order."""
TRANSPOSES = words("transpose permute t movedim rearrange")
LAYOUT = (RESHAPES | TRANSPOSES) | words(
    "expand expand_as repeat tile repeat_interleave getitem narrow chunk split unbind gather index_select "
    "masked_select roll"
)
"""They move, pick or repeat elements and change none."""
SAME_ELEMENTS = COPIES | CASTS | LAYOUT
MAY_SHARE_MEMORY = (SAME_ELEMENTS | words("dropout numpy")) - words("clone gather index_select masked_select repeat")
KEEP_THEIR_RESULT = words("sigmoid softmax log_softmax logsumexp")
KEEP_THEIR_INPUT = words("logsigmoid softplus logsumexp binary_cross_entropy_with_logits")
"""For the backward pass, which fails if that tensor has been changed in place since."""
VIEW_ATTRIBUTES = words("data T mT")
DESCRIBE_A_TENSOR = words("shape dtype device ndim")
COMPARISONS = words("eq ne lt le gt ge")
BOOLEAN_RESULTS = COMPARISONS | words("logical_not any all isnan isfinite")
CLAMPS = words("clamp clamp_min clamp_max")
CONSTRUCTORS = words("zeros ones empty full rand randn eye linspace")
"""They give the default dtype unless told otherwise."""
LIKE_CONSTRUCTORS = words(
    "zeros_like ones_like empty_like full_like rand_like randn_like new_zeros new_ones new_empty new_full new_tensor"
)
"""They take the dtype of their input unless told otherwise."""
PRODUCTS = words("matmul bmm mm einsum linear conv1d conv2d conv3d scaled_dot_product_attention")
ELEMENTWISE = (
    CLAMPS
    | COMPARISONS
    | words(
        "log log2 log10 log1p exp expm1 sqrt rsqrt square abs neg pos reciprocal sign sigmoid logsigmoid tanh "
        "sin cos acos asin atan atan2 erf floor ceil round relu relu6 silu gelu softplus hardtanh nan_to_num "
        "add sub mul div floordiv mod pow lerp maximum minimum where masked_fill fill "
        "invert logical_not logical_and logical_or"
    )
)
TOKEN_LOSSES = ("cross_entropy", "nll_loss")
NUMPY_METHODS = words(
    "sum mean prod max min argmax argmin any all cumsum cumprod var std clamp round dot reshape flatten squeeze "
    "to cuda cpu clone transpose repeat ravel type fill view split add sub mul div pow abs eq ne lt le gt ge"
)
"""Arrays, strings, data frames or modules have these too, so they do not prove a tensor."""
