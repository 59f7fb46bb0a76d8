"""Sorts a notebook's cells into modules: the one that the kernel runs, and one for each file that they write."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trainlint.source.errors import Unreadable
from trainlint.source.ipython_cells import code_of, nothing_of
from trainlint.source.ipython_lines import Line, text_of

CellLines = dict[int | None, Sequence[Line]]
"""By cell number."""


@dataclass
class NotebookModules:
    kernel: CellLines = field(default_factory=dict)
    """Every cell has its rows here, blank if the kernel does not run them."""
    written: list[tuple[str, CellLines]] = field(default_factory=list)
    """With the name of the file."""
    refusals: dict[int | None, Unreadable] = field(default_factory=dict)
    """The cells that are left out. Rows and columns count in the cell."""

    @classmethod
    def of(cls, sources: Mapping[int | None, str]) -> NotebookModules:
        modules = cls()
        for number, source in sources.items():
            code = code_of(source)
            modules.kernel[number] = nothing_of(code).lines
            if code.file is None:
                modules._add(number, code.lines, modules.kernel, continues=False)
                continue
            name = code.file and os.path.normpath(code.file)
            earlier = dict(modules.written).get(name) if code.appends else None
            if earlier is None:
                modules.written.append((name, earlier := {}))
            modules._add(number, code.lines, earlier, continues=True)
        modules.written = [(name, cells) for name, cells in modules.written if cells]
        return modules

    def _add(self, number: int | None, lines: Sequence[Line], module: CellLines, continues: bool) -> None:
        """The kernel parses each cell by itself, while an appended cell may go on with a class."""
        from trainlint.source.chunks import refusal_of  # It loads LibCST, which a cached run does without.

        above = [line for cell in module.values() for line in cell] if continues else []
        if error := refusal_of(text_of([*above, *lines])):
            row = min(max(error.row - len(above), 1), len(lines))
            self.refusals[number] = Unreadable(str(error), row, max(error.column, 1) + lines[row - 1].shift)
        else:
            module[number] = lines
