"""What the reader of a value makes of it, which says what the value is where nothing else does."""

from __future__ import annotations

from typing import Literal

from trainlint.api import words

Want = Literal[
    "tensor",
    "any",
    "factor",
    "bound",
    "limit",
    "term",
    "condition",
    "classes",
    "index",
    "size",
    "length",
    "axis",
    "dtype",
]
WANTS: dict[str, Want] = {
    **dict.fromkeys(words("mask condition attn_mask"), "condition"),
    **dict.fromkeys(words("dim dim0 dim1 start_dim end_dim dims"), "axis"),
    **dict.fromkeys(
        words("size start stop step length steps diagonal shifts pad num_classes normalized_shape k"), "size"
    ),
    **dict.fromkeys(words("min max min_val max_val eps threshold ignore_index"), "limit"),
    "value": "bound",
    **dict.fromkeys(words("input tensors target query key"), "tensor"),
    "index": "index",
    "dtype": "dtype",
}
"""By the name of an operand."""
