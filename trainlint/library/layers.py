"""torch's layers: which apply one operation, which have weights, and which depend on the mode."""

from __future__ import annotations

from typing import NamedTuple

from trainlint.source.words import words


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


WITHOUT_WEIGHTS = LAYERS.keys() | words(
    "Identity Flatten Unflatten GELU SiLU Mish LeakyReLU ELU SELU GLU Hardswish Hardsigmoid Upsample PixelShuffle "
    "PixelUnshuffle Fold Unfold Module"
)
WITHOUT_WEIGHTS_PARTS = ("Pool", "Dropout", "Pad", "Loss")
KEEP_THE_SHAPE = words(
    "Identity Sigmoid Tanh ReLU ReLU6 GELU SiLU Mish LeakyReLU ELU SELU PReLU Softplus Dropout LayerNorm RMSNorm"
)
CONTAINERS = words("Sequential ModuleList ModuleDict ParameterList ParameterDict")
WITH_WEIGHTS = words(
    "Linear Bilinear LazyLinear Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d Embedding "
    "EmbeddingBag RNN LSTM GRU RNNCell LSTMCell GRUCell MultiheadAttention Transformer TransformerEncoderLayer "
    "TransformerDecoderLayer"
)
"""They draw them from torch's generator."""
WITH_FIXED_START = words(
    "Parameter LayerNorm GroupNorm RMSNorm BatchNorm1d BatchNorm2d BatchNorm3d SyncBatchNorm PReLU"
)
DROPOUTS = words("Dropout Dropout1d Dropout2d Dropout3d AlphaDropout FeatureAlphaDropout DropPath StochasticDepth")
RECURRENT = words("RNN LSTM GRU")
"""Their `dropout` acts only between layers."""
ALWAYS_MODAL = words(
    "BatchNorm1d BatchNorm2d BatchNorm3d SyncBatchNorm LazyBatchNorm2d RReLU Transformer TransformerEncoderLayer "
    "TransformerDecoderLayer"
)
"""They act differently in train and eval mode under their default settings."""
HOUSEKEEPING = words(
    "parameters named_parameters children named_children modules named_modules buffers named_buffers state_dict "
    "load_state_dict to cuda cpu half float apply requires_grad_ register_forward_hook no_sync save_pretrained"
)
"""A module's methods that run no forward pass."""


def keeps_its_leading_axis(name: str) -> bool:
    is_per_sample = name.startswith(("Conv", "BatchNorm", "MaxPool", "AvgPool", "AdaptiveAvgPool", "Dropout"))
    return is_per_sample or name in KEEP_THE_SHAPE or name in ("Linear", "Embedding")
