"""The five precisions in which code can be trained."""

from enum import Enum


class Precision(str, Enum):
    FP32 = "fp32"
    FP16 = "fp16"
    BF16 = "bf16"
    AMP_FP16 = "amp-fp16"
    AMP_BF16 = "amp-bf16"

    @property
    def autocast(self) -> bool:
        return self.value.startswith("amp-")

    @property
    def activations(self) -> str:
        """The dtype of a learned layer's output."""
        return {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}[self.value[-4:]]

    @property
    def weights(self) -> str:
        """The dtype of parameters and buffers."""
        return "float32" if self.autocast else self.activations


EVERY_PRECISION = tuple(Precision)
