"""The "Probe this finding" command."""

from __future__ import annotations

import asyncio
import importlib
import threading
import uuid
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import replace

from lsprotocol import types

from trainlint.findings.finding import Finding, Verdict
from trainlint.linting.checker import Checker
from trainlint.linting.config import Configuration
from trainlint.reporters.text import location, shown_path, verdict_line
from trainlint.server.editor import Editor
from trainlint.server.places import Places
from trainlint.source.errors import UsageError
from trainlint.source.workspace import Workspace

COMMAND = "trainlint.probe"
_one_at_a_time = threading.Lock()


def probe_command(finding: Finding, places: Places) -> types.Command:
    arguments = [finding.code, places.location(finding.span)]
    return types.Command(f"{finding.code}: probe this finding", command=COMMAND, arguments=arguments)


async def probe(editor: Editor, code: str, at: types.Location) -> None:
    buffer, _ = editor.buffers.holding(at.uri)
    report = editor.linting.report(buffer) if buffer and buffer.parses else None
    places = editor.places()
    findings = report.findings if report else []
    finding = next((each for each in findings if each.code == code and places.location(each.span) == at), None)
    if not (report and finding):
        editor.tell(f"the text has changed, and {code} is no longer there to probe")
        return
    # An editor may send only the Python cells, and then their numbers are not those that the user counts.
    subject = (
        f"{code} in {shown_path(finding.span.path)}" if finding.span.cell else f"{code} at {location(finding.span)}"
    )
    try:
        async with _progress(editor, f"Probing {subject}"):
            verdict = await asyncio.wrap_future(_start(editor, finding))
    except UsageError as error:
        editor.complain(f"{error} (in an editor, that is the `python` option of trainlint)")
        return
    # After an edit this report is no longer the current one, so the verdict cannot land on other code.
    report.findings = [
        replace(each, probe=verdict) if each.order == finding.order else each for each in report.findings
    ]
    editor.refresh()
    editor.tell(f"{subject} is {verdict_line(verdict)}")


def _start(editor: Editor, finding: Finding) -> Future[Verdict]:
    """Each probe has a worker of its own, so that an idle editor holds no GPU memory."""
    checker = Checker(Configuration(), Workspace(editor.linting.checker().workspace.overlays))
    python, device = editor.options.get("python"), editor.options.get("device") or "auto"
    verdict: Future[Verdict] = Future()
    verdict.set_running_or_notify_cancel()

    def run() -> None:
        try:
            # By name, as the engine does not depend on the probe.
            runtime_probe = importlib.import_module("trainlint.runtime_probe.prober")
            with _one_at_a_time, runtime_probe.Prober(python, device) as prober:
                [judged] = prober.judge([finding], checker)
            verdict.set_result(judged.probe)
        except Exception as error:
            verdict.set_exception(error)

    # An executor's thread would keep the server from exiting.
    threading.Thread(target=run, daemon=True).start()
    return verdict


@asynccontextmanager
async def _progress(editor: Editor, title: str) -> AsyncIterator[None]:
    if not editor.supports("window.work_done_progress"):
        yield
        return
    token = str(uuid.uuid4())
    await editor.work_done_progress.create_async(token)
    editor.work_done_progress.begin(token, types.WorkDoneProgressBegin(title))
    try:
        yield
    finally:
        editor.work_done_progress.end(token, types.WorkDoneProgressEnd())
