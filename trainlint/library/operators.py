"""Python's operators, as operations."""

from __future__ import annotations

from trainlint.source.words import words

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

CONTAINER_MUTATORS = words("append extend insert update setdefault sort add_module")
