"""Where LibCST's nodes lie. Its `PositionProvider` gives the same answers, but works out every node's at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import libcst as cst
from libcst._nodes.internal import CodegenState
from libcst.metadata import CodePosition, CodeRange


class Positions(CodegenState):
    """Prints the module once, and notes which of the printed tokens belong to each node."""

    def __init__(self, module: cst.Module) -> None:
        super().__init__(module.default_indent, module.default_newline)
        self._starts: list[int] = []
        self._extents: dict[cst.CSTNode, tuple[int, int]] = {}
        module._codegen(self)
        self.lines = "".join(self.tokens).split("\n")

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._starts.append(len(self.tokens))

    def after_codegen(self, node: cst.CSTNode) -> None:
        self._extents.setdefault(node, (self._starts.pop(), len(self.tokens)))

    @contextmanager
    def record_syntactic_position(
        self, node: cst.CSTNode, *, start_node: cst.CSTNode | None = None, end_node: cst.CSTNode | None = None
    ) -> Iterator[None]:
        start = len(self.tokens)
        yield
        self._extents[node] = (
            self._extents[start_node][0] if start_node else start,
            self._extents[end_node][1] if end_node else len(self.tokens),
        )

    def __getitem__(self, node: cst.CSTNode) -> CodeRange:
        start, end = ("".join(self.tokens[:index]) for index in self._extents[node])
        return CodeRange(_end_of(start), _end_of(end))


def _end_of(text: str) -> CodePosition:
    return CodePosition(text.count("\n") + 1, len(text) - text.rfind("\n") - 1)
