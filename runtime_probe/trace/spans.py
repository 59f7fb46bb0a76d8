"""Turns the positions in Python's frames into the engine's spans."""

from __future__ import annotations

from trainlint.api import Position, Span, Workspace

from .agent.messages import Frame, Stack

UNKNOWN = Span("<unknown>", None, Position(1, 1), Position(1, 1))


def is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


class Spans:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def innermost(self, stack: Stack) -> Span:
        return self.of(stack[0]) if stack else UNKNOWN

    def users_own(self, stack: Stack) -> Span:
        """The nearest frame outside installed libraries, if there is one."""
        return self.innermost([frame for frame in stack if not is_installed(frame[0])] or stack)

    def of(self, frame: Frame) -> Span:
        path, row, column, end_row, end_column = frame
        first, last = self._line(path, row), self._line(path, end_row)
        start = len(first) - len(first.lstrip()) if column is None else _characters(first, column)
        end = len(last) if end_column is None else _characters(last, end_column)
        if first.startswith("for ", start):  # Python 3.11 places the fetching of an item at the whole loop.
            end_row, end = row, len(first)
        return Span(path, None, Position(row, start + 1), Position(end_row, end + 1))

    def passes_through(self, stack: Stack, span: Span) -> bool:
        """Without columns, any operator on the span's rows counts."""
        frames = (frame for frame in stack if frame[0] == span.path and span.start.row <= frame[3] <= span.end.row)
        return any(
            frame[2] is None or (span.start <= (own := self.of(frame)).start and own.end <= span.end)
            for frame in frames
        )

    def _line(self, path: str, row: int) -> str:
        document = self._workspace.readable(path)
        return document.lines[row - 1] if document and row <= len(document.lines) else ""


def _characters(line: str, byte_count: int) -> int:
    return len(line.encode(errors="replace")[:byte_count].decode(errors="ignore"))
