"""The closing lines of a run, and `--statistics`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TextIO

from trainlint.findings.finding import UNREADABLE, Finding
from trainlint.findings.fixes import is_fixable
from trainlint.reporters.text import counted


def closing_lines(findings: Sequence[Finding], files: int, incomplete: int, fixed: int, failed: bool) -> Iterator[str]:
    if fixed:
        yield f"Fixed {counted(fixed, 'finding')}."
    if findings:
        yield f"{counted(len(findings), 'finding')} in {counted(files, 'file')}."
    elif not failed:
        yield f"No findings in {counted(files, 'file')}." if files else "No files were checked."
    if failed:
        yield "The run failed, so this result is incomplete."
    elif incomplete and not any(finding.code == UNREADABLE for finding in findings):
        yield f"{counted(incomplete, 'file')} could not be read in full; {UNREADABLE}, which says why, is ignored."
    yield from _verdict_table(findings)
    safe, every = (sum(is_fixable(finding, unsafe) for finding in findings) for unsafe in (False, True))
    offers = [f"{safe} with --fix"] * bool(safe) + [f"{every} with --fix --unsafe-fixes"] * (every > safe)
    if offers:
        yield f"Fixable: {', '.join(offers)}."


def _verdict_table(findings: Sequence[Finding]) -> Iterator[str]:
    counts: Counter[tuple[str, str]] = Counter(
        (f"{each.code} {each.name}", each.probe.outcome) for each in findings if each.probe
    )
    rules = sorted({rule for rule, _ in counts})
    if not rules:
        return
    outcomes = ("confirmed", "dismissed", "inconclusive")
    rows = [(rule, *(counts[rule, outcome] for outcome in outcomes)) for rule in rules]
    totals = ("all", *(sum(counts[rule, outcome] for rule in rules) for outcome in outcomes))
    for name, *cells in (("", *outcomes), *rows, totals):
        yield f"  {name:<{max(map(len, rules))}}" + "".join(f"{cell:>14}" for cell in cells)


def write_statistics(findings: Sequence[Finding], as_json: bool, stream: TextIO) -> None:
    counts = Counter((finding.code, finding.name) for finding in findings if not finding.dismissed).most_common()
    if as_json:
        print(
            json.dumps([{"code": code, "name": name, "count": count} for (code, name), count in counts], indent=2),
            file=stream,
        )
        return
    for (code, name), count in counts:
        print(f"{count:>{len(str(counts[0][1]))}}  {code}  {name}", file=stream)


def dormant_lines(count: int) -> Iterator[str]:
    if count:
        yield f"{counted(count, 'finding')} would arise only in precisions that are not in use; see --precision all."
