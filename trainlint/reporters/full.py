"""Code frames, related locations, the fix and the probe's evidence."""

from collections.abc import Iterator, Sequence
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from trainlint.findings.finding import Finding, Verdict
from trainlint.reporters.text import location, printable
from trainlint.source.spans import Span
from trainlint.source.workspace import Workspace

MAX_FRAME_ROWS = 6
MAX_FRAME_COLUMNS = 200
GUTTER = "bold blue"
_FIX_NOTES = {
    None: ("", ""),
    True: ("; the fix removes this failure", "green"),
    False: ("; the fix does not hold", "red"),
}
STYLES = {
    "error": "bold red",
    "warning": "bold yellow",
    "confirmed": "bold red",
    "dismissed": "bold green",
    "inconclusive": "bold yellow",
}


def write(findings: Sequence[Finding], workspace: Workspace, stream: TextIO, judge: str = "probe") -> None:
    console = Console(file=stream, soft_wrap=True)
    for finding in findings:
        console.print(Text("\n").join(_lines(finding, workspace, judge)), end="\n\n")


def _lines(finding: Finding, workspace: Workspace, judge: str) -> Iterator[Text]:
    style = STYLES["dismissed" if finding.dismissed else finding.severity]
    yield Text.assemble((f"{finding.code} {finding.name}", style), (f": {printable(finding.message)}", "bold"))
    yield from frame(finding.span, workspace, "-->", style)
    for span, message in finding.related:
        yield from frame(span, workspace, ":::", "cyan", message)
    if finding.fix and not finding.dismissed:
        yield Text.assemble(
            (f"  fix ({'safe' if finding.fix.safe else 'unsafe'})", "green"),
            f": {printable(finding.fix.message)}",
        )
    if finding.probe:
        yield from _evidence(finding.probe, judge)


def frame(span: Span, workspace: Workspace, arrow: str, style: str, label: str = "") -> Iterator[Text]:
    document = workspace.readable(span.path)
    lines = document.cell_lines(span.cell)[span.start.row - 1 : span.end.row][:MAX_FRAME_ROWS] if document else []
    width = len(str(span.start.row + len(lines)))
    yield Text.assemble((f"{' ' * width}{arrow} ", GUTTER), printable(location(span)))
    margin = (f"{' ' * width} | ", GUTTER)
    for row, line in enumerate(lines, span.start.row):
        first = span.start.column - 1 if row == span.start.row else len(line) - len(line.lstrip())
        last = span.end.column - 1 if row == span.end.row else len(line)
        left = max(0, first - MAX_FRAME_COLUMNS // 2) if len(line) > MAX_FRAME_COLUMNS else 0
        right = left + MAX_FRAME_COLUMNS
        before, marked = _shown(line[left:first]), _shown(line[first : min(last, right)])
        yield Text.assemble((f"{row:>{width}} | ", GUTTER), _shown(line[left:right]))
        note = f" {printable(label)}" if label and row == span.start.row + len(lines) - 1 else ""
        yield Text.assemble(margin, " " * cell_len(before), ("^" * max(1, cell_len(marked)) + note, style))


def _shown(code: str) -> str:
    return printable(code.replace("\t", "    "))


def _trials(verdict: Verdict) -> Iterator[Text]:
    """Precisions with the same result share a line, and those that decide the verdict come first."""
    trials = sorted(dict.fromkeys(verdict.precisions.values()), key=lambda each: each.verdict != verdict.outcome)
    names = [", ".join(name for name, each in verdict.precisions.items() if each == trial) for trial in trials]
    for name, (outcome, witness, fix_holds) in zip(names, trials, strict=True):
        line = Text(f"    {name:<{max(map(len, names))}}  ")
        if outcome != verdict.outcome or not witness:
            line.append(outcome + ": " * bool(witness), STYLES[outcome].removeprefix("bold "))
        yield Text.assemble(line, printable(witness or ""), _FIX_NOTES[fix_holds])


def _evidence(verdict: Verdict, judge: str) -> Iterator[Text]:
    yield Text.assemble(
        f"  {judge}: ",
        (verdict.outcome, STYLES[verdict.outcome]),
        printable(f" on {verdict.device}: {verdict.reason}"),
    )
    if any(trial.witness for trial in verdict.precisions.values()):
        yield from _trials(verdict)
    elif (holds := next((each.fix_holds for each in verdict.precisions.values()), None)) is not None:
        note, style = _FIX_NOTES[holds]
        yield Text(f"    {note.removeprefix('; ')}", style)
    for assumption in verdict.assumptions:
        yield Text(f"    assuming {printable(assumption)}", "dim")
