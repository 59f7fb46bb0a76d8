"""The files and notebooks that are open in the editor, as the engine's documents."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote, urlparse

from lsprotocol import types
from pygls.uris import to_fs_path, uri_scheme
from pygls.workspace import TextDocument, Workspace

from trainlint.index.edited import outline_after_edit
from trainlint.source.document import Cell, Document
from trainlint.source.errors import Unreadable

Texts = dict[int | None, TextDocument]
"""By cell number. To the editor, each cell of a notebook is a text with a URI of its own."""


@dataclass
class Buffer:
    texts: Texts
    document: Document
    is_saved: bool
    edited_cells: Collection[int | None] = ()
    """Those that the last edit changed."""
    last_parsed: str = ""
    """The latest of its texts that is known to parse."""

    @property
    def parses(self) -> bool:
        """A cell that does not counts only while it is being typed. After that, it is left out."""
        if self.document.is_notebook:
            return self.is_saved or self.document.unreadable_cells.keys().isdisjoint(self.edited_cells)
        return self._has_outline

    @cached_property
    def _has_outline(self) -> bool:
        try:
            outline_after_edit(self.last_parsed, self.document.text)
        except Unreadable:
            return False
        self.last_parsed = self.document.text
        return True


class Buffers:
    def __init__(self) -> None:
        self.by_path: dict[str, Buffer] = {}
        """The one that was edited last comes last."""

    def update(self, workspace: Workspace) -> None:
        now = {path: texts for uri, texts in _open_texts(workspace) if (path := _path(uri))}
        self.by_path = {path: buffer for path, buffer in self.by_path.items() if path in now}
        for path, texts in now.items():
            cells = [Cell(number, text.source) for number, text in texts.items()]
            known = self.by_path.get(path)
            if known and known.document.cells == cells:
                known.texts = texts
            else:
                self.by_path.pop(path, None)
                before = {cell.source for cell in known.document.cells} if known else set()
                edited = [cell.number for cell in cells if cell.source not in before]
                self.by_path[path] = Buffer(
                    texts, Document(path, cells), known is None, edited, known.last_parsed if known else ""
                )

    def mark_saved(self, uri: str) -> None:
        if buffer := self.by_path.get(_path(uri) or ""):
            buffer.is_saved = True

    def holding(self, uri: str) -> tuple[Buffer | None, int | None]:
        """The buffer and cell number of a text, if it is open."""
        places = ((buffer, number) for buffer in self.by_path.values() for number in buffer.texts)
        return next(((buffer, number) for buffer, number in places if buffer.texts[number].uri == uri), (None, None))


def _open_texts(workspace: Workspace) -> Iterator[tuple[str, Texts]]:
    for text in workspace.text_documents.values():
        if _is_python(text) and not workspace.get_notebook_document(cell_uri=text.uri):
            yield text.uri, {None: text}
    for notebook in workspace.notebook_documents.values():
        code = {
            number: workspace.get_text_document(cell.document)
            for number, cell in enumerate(notebook.cells, 1)
            if cell.kind == types.NotebookCellKind.Code
        }
        yield notebook.uri, {number: text for number, text in code.items() if _is_python(text)}


def _is_python(text: TextDocument) -> bool:
    return text.language_id == "python" or text.path.endswith(".py")


def _path(uri: str) -> str | None:
    """`None` for such things as a file's old revision, which must not stand in for the file."""
    if uri_scheme(uri) == "untitled":
        return os.path.abspath(unquote(urlparse(uri).path))
    return to_fs_path(uri)
