"""Which message of the protocol does what."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from lsprotocol import types

from trainlint.server import actions, probing
from trainlint.server.editor import CATCH_UP_SECONDS, Editor
from trainlint.server.presentation import explanation
from trainlint.server.pygls_repairs import repair_line_splitting
from trainlint.source.search import CONFIG_SUFFIXES

WATCHED = (
    "*.py",
    "*.ipynb",
    "*.toml",
    "*baseline*",
    ".gitignore",
    ".ignore",
    ".git",
    ".git/index",
    "pyvenv.cfg",
    *(f"*{each}" for each in CONFIG_SUFFIXES),
)


def create_server() -> Editor:
    repair_line_splitting()
    editor = Editor()
    handlers: dict[str, Callable[..., object]] = {
        types.INITIALIZE: initialize,
        types.INITIALIZED: watch_files,
        types.SHUTDOWN: shut_down,
        types.TEXT_DOCUMENT_DID_CHANGE: text_changed,
        types.NOTEBOOK_DOCUMENT_DID_CHANGE: text_changed,
        types.TEXT_DOCUMENT_DID_SAVE: saved,
        types.NOTEBOOK_DOCUMENT_DID_SAVE: saved,
        types.WORKSPACE_DID_CHANGE_WATCHED_FILES: disk_changed,
        types.WORKSPACE_DID_CHANGE_CONFIGURATION: disk_changed,
        # Not every editor watches files, so these are occasions to look as well.
        types.TEXT_DOCUMENT_DID_OPEN: disk_changed,
        types.TEXT_DOCUMENT_DID_CLOSE: disk_changed,
        types.NOTEBOOK_DOCUMENT_DID_OPEN: disk_changed,
        types.NOTEBOOK_DOCUMENT_DID_CLOSE: disk_changed,
        types.TEXT_DOCUMENT_HOVER: hover,
    }
    for method, handler in handlers.items():
        editor.feature(method)(handler)
    kinds = types.CodeActionOptions([actions.QUICK_FIX, actions.FIX_ALL, actions.FIX_NOTEBOOK])
    editor.feature(types.TEXT_DOCUMENT_CODE_ACTION, kinds)(code_actions)
    editor.command(probing.COMMAND)(probing.probe)
    return editor


def initialize(editor: Editor, params: types.InitializeParams) -> None:
    if isinstance(params.initialization_options, dict):
        editor.options = params.initialization_options
    # An editor that cannot be asked to pull again would miss verdicts and changes in other files, so it gets pushes.
    editor.pulls = all(map(editor.supports, ("text_document.diagnostic", "workspace.diagnostics.refresh_support")))
    if editor.pulls:
        options = types.DiagnosticOptions(True, workspace_diagnostics=False, identifier="trainlint")
        editor.feature(types.TEXT_DOCUMENT_DIAGNOSTIC, options)(pull_diagnostics)


def watch_files(editor: Editor, _: object) -> None:
    if editor.supports("workspace.did_change_watched_files.dynamic_registration"):
        watchers = [types.FileSystemWatcher(f"**/{glob}") for glob in WATCHED]
        # A folder that is deleted or renamed is reported without its files.
        watchers.append(types.FileSystemWatcher("**/*", types.WatchKind.Delete))
        options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
        registration = types.Registration("trainlint-files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        editor.client_register_capability(types.RegistrationParams([registration]))


def shut_down(editor: Editor, _: object) -> None:
    editor.was_shut_down = True


def text_changed(editor: Editor, _: object) -> None:
    editor.refresh()


def disk_changed(editor: Editor, _: object) -> None:
    editor.linting.forget_disk()
    editor.refresh()


def saved(editor: Editor, params: types.DidSaveTextDocumentParams | types.DidSaveNotebookDocumentParams) -> None:
    file = params.text_document if isinstance(params, types.DidSaveTextDocumentParams) else params.notebook_document
    editor.buffers.mark_saved(file.uri)
    disk_changed(editor, params)


async def pull_diagnostics(
    editor: Editor, params: types.DocumentDiagnosticParams
) -> types.RelatedFullDocumentDiagnosticReport:
    await asyncio.sleep(CATCH_UP_SECONDS)
    buffer, cell = editor.buffers.holding(params.text_document.uri)
    return types.RelatedFullDocumentDiagnosticReport(editor.pulled(buffer) if buffer and cell is None else [])


def hover(editor: Editor, params: types.HoverParams) -> types.Hover | None:
    uri = params.text_document.uri
    buffer, _ = editor.buffers.holding(uri)
    findings = editor.linting.report(buffer).findings if buffer else []
    places = editor.places()
    if not (here := places.touching(findings, uri, types.Range(params.position, params.position))):
        return None
    pages = "\n---\n\n".join(dict.fromkeys(map(explanation, here)))
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, pages), places.location(here[0].span).range)


def code_actions(editor: Editor, params: types.CodeActionParams) -> list[types.CodeAction]:
    return list(actions.code_actions(editor, params))
