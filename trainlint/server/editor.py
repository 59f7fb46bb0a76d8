"""The connection to the editor, and what it has been shown."""

from __future__ import annotations

import asyncio
import gc
from operator import attrgetter
from typing import Any, NamedTuple

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from trainlint import __version__
from trainlint.server.buffers import Buffer, Buffers
from trainlint.server.linting import Linting
from trainlint.server.places import Places
from trainlint.server.presentation import diagnostic
from trainlint.server.pygls_repairs import ForgetfulProtocol

CATCH_UP_SECONDS = 0.005
"""Long enough to read the keystrokes that queued up during the last lint."""
TYPING_PAUSE_SECONDS = 0.2
IDLE_SECONDS = 5

_PYTHON_NOTEBOOKS = types.NotebookDocumentSyncOptions(
    [types.NotebookDocumentFilterWithCells([types.NotebookCellLanguage("python")])], save=True
)


class Shown(NamedTuple):
    version: int | None
    diagnostics: list[types.Diagnostic]
    is_pulled: bool


class Editor(LanguageServer):
    def __init__(self) -> None:
        super().__init__(
            "trainlint", __version__, notebook_document_sync=_PYTHON_NOTEBOOKS, protocol_cls=ForgetfulProtocol
        )
        self.buffers = Buffers()
        self.linting = Linting(self.buffers)
        self.options: dict[str, Any] = {}
        self.pulls = False
        self.was_shut_down = False
        self._shown: dict[str, Shown] = {}
        self._told: dict[str, set[str]] = {}
        self._refreshing: asyncio.Task[None] | None = None

    def supports(self, capability: str) -> bool:
        try:
            return bool(attrgetter(capability)(self.client_capabilities))
        except AttributeError:  # The editor left out the whole group.
            return False

    def places(self) -> Places:
        return Places(self.buffers, self.linting.checker().workspace, self.workspace.position_codec)

    def diagnostics(self, buffer: Buffer) -> dict[int | None, list[types.Diagnostic]]:
        """By cell number."""
        report, places = self.linting.report(buffer), self.places()
        self._tell_once(buffer, report.problems)
        by_cell: dict[int | None, list[types.Diagnostic]] = {number: [] for number in buffer.texts}
        for finding in report.findings if by_cell else ():
            # What concerns a notebook as a whole shows in its first cell.
            number = finding.span.cell if finding.span.cell in by_cell else next(iter(by_cell))
            by_cell[number].append(diagnostic(finding, places))
        return by_cell

    def refresh(self) -> None:
        """Takes in the editor's texts now, and brings its diagnostics up to date soon."""
        self.buffers.update(self.workspace)
        if self._refreshing:
            self._refreshing.cancel()
        self._refreshing = asyncio.create_task(self._refresh())

    async def _refresh(self) -> None:
        await asyncio.sleep(CATCH_UP_SECONDS)
        self._clear_closed()
        for index, buffer in enumerate(reversed(self.buffers.by_path.values())):
            self._show(buffer)
            gc.collect(0)
            # The other buffers must not hold up the next keystroke in the first.
            await asyncio.sleep(CATCH_UP_SECONDS if index else TYPING_PAUSE_SECONDS)
        await asyncio.sleep(IDLE_SECONDS)
        gc.collect()

    def _show(self, buffer: Buffer) -> None:
        for number, diagnostics in self.diagnostics(buffer).items():
            text = buffer.texts[number]
            # Cells are always pushed: an edit in one changes the others, and few editors pull for them.
            old, new = self._shown.get(text.uri), Shown(text.version, diagnostics, self.pulls and number is None)
            self._shown[text.uri] = new
            if new != old and not new.is_pulled:
                self._publish(text.uri, diagnostics, text.version)
            elif old and new != old and new.version == old.version:
                self.workspace_diagnostic_refresh(None)

    def pulled(self, buffer: Buffer) -> list[types.Diagnostic]:
        text, diagnostics = buffer.texts[None], self.diagnostics(buffer)[None]
        self._shown[text.uri] = Shown(text.version, diagnostics, is_pulled=True)
        return diagnostics

    def _clear_closed(self) -> None:
        still_open = {text.uri for buffer in self.buffers.by_path.values() for text in buffer.texts.values()}
        for uri in self._shown.keys() - still_open:
            if not self._shown.pop(uri).is_pulled:
                self._publish(uri, [])
        self._told = {path: told for path, told in self._told.items() if path in self.buffers.by_path}

    def _publish(self, uri: str, diagnostics: list[types.Diagnostic], version: int | None = None) -> None:
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, version))

    def _tell_once(self, buffer: Buffer, problems: list[str]) -> None:
        """Once for all the files that share a problem, and again only if it was gone in between."""
        for problem in set(problems).difference(*self._told.values()):
            self.complain(problem)
        if buffer.parses or problems:
            self._told[buffer.document.path] = set(problems)

    def tell(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.window_show_message(types.ShowMessageParams(kind, f"trainlint: {message}"))

    def complain(self, problem: str) -> None:
        """The first line as a message, and all of it in the log."""
        self.tell(problem.partition("\n")[0], types.MessageType.Error)
        self.window_log_message(types.LogMessageParams(types.MessageType.Error, problem))
