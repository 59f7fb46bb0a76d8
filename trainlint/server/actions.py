"""Code actions: fix, ignore, probe, and fix all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lsprotocol import types

from trainlint.findings.finding import OWN_CODES, Finding
from trainlint.findings.fixes import FixError, is_fixable
from trainlint.findings.suppressions import Suppressions
from trainlint.linting import registry
from trainlint.server.buffers import Buffer
from trainlint.server.editor import Editor
from trainlint.server.places import Places
from trainlint.server.presentation import diagnostic
from trainlint.server.probing import probe_command
from trainlint.source.spans import Edit

QUICK_FIX = "quickfix"
FIX_ALL = "source.fixAll.trainlint"
FIX_NOTEBOOK = "notebook." + FIX_ALL


def code_actions(editor: Editor, params: types.CodeActionParams) -> Iterator[types.CodeAction]:
    uri, only = params.text_document.uri, params.context.only
    buffer, cell = editor.buffers.holding(uri)
    if not (buffer and buffer.parses):
        return
    findings, places = editor.linting.report(buffer).findings, editor.places()
    if not only or _is_among(QUICK_FIX, only):
        suppressions = Suppressions(buffer.document, registry.matching)
        for finding in places.touching(findings, uri, params.range):
            yield from _quick_fixes(finding, buffer, suppressions, places)
    # Fixing all lints several times, which is too much for the request that follows each move of the cursor.
    by_hand = not only and params.context.trigger_kind != types.CodeActionTriggerKind.Automatic
    if cell and (by_hand or _is_among(FIX_NOTEBOOK, only)):
        yield from _fix_all(editor, buffer, findings, [], FIX_NOTEBOOK)
    elif by_hand or _is_among(FIX_ALL, only):
        # An editor asks each cell in turn for this kind, and would apply a fix of the whole notebook many times.
        yield from _fix_all(editor, buffer, findings, [each for each in findings if each.span.cell != cell], FIX_ALL)


def _is_among(kind: str, wanted: Sequence[str] | None) -> bool:
    return any(f"{kind}.".startswith(prefix + ".") for prefix in wanted or ())


def _quick_fixes(
    finding: Finding, buffer: Buffer, suppressions: Suppressions, places: Places
) -> Iterator[types.CodeAction]:
    shown = [diagnostic(finding, places)]

    def editing(title: str, edits: Sequence[Edit], is_preferred: bool = False) -> types.CodeAction:
        edit = places.edit(buffer, buffer.document.edited(edits))
        return types.CodeAction(title, QUICK_FIX, shown, is_preferred=is_preferred, edit=edit)

    if fix := finding.fix:
        yield editing(f"{finding.code}: {fix.message}{'' if fix.safe else ' (unsafe)'}", fix.edits, fix.safe)
    if edits := suppressions.edits_to_ignore([(finding, "")]):
        yield editing(f"{finding.code}: ignore here", list(edits))
    if finding.code not in OWN_CODES:
        command = probe_command(finding, places)
        yield types.CodeAction(command.title, QUICK_FIX, shown, command=command)


def _fix_all(
    editor: Editor, buffer: Buffer, findings: list[Finding], spared: list[Finding], kind: str
) -> Iterator[types.CodeAction]:
    if not any(is_fixable(finding, unsafe=False) for finding in findings if finding not in spared):
        return
    dismissed = [finding for finding in findings if finding.dismissed]
    try:
        change = editor.linting.checker().fixed(buffer.document.path, unsafe=False, spared=spared + dismissed)
    except FixError as error:
        editor.complain(str(error))
        return
    yield types.CodeAction("trainlint: apply all safe fixes", kind, edit=editor.places().edit(buffer, change.document))
