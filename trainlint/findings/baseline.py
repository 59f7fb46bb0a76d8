"""Known findings, which a codebase that adopts trainlint does not want to hear about again."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from trainlint.findings.finding import UNREADABLE, Finding
from trainlint.findings.fingerprints import stable_key
from trainlint.source import atomic
from trainlint.source.document import Document
from trainlint.source.errors import UsageError

VERSION = 1


class Entry(NamedTuple):
    path: str
    """Relative to the baseline file, with forward slashes."""
    code: str
    definition: str
    source: str


class Baseline:
    def __init__(self, path: str, entries: Iterable[Entry] = ()) -> None:
        self.path = os.path.abspath(path)
        self._by_file: dict[str, list[Entry]] = {}
        for entry in entries:
            self._by_file.setdefault(entry.path, []).append(entry)

    @classmethod
    def read(cls, path: str) -> Baseline:
        try:
            content = json.loads(Path(path).read_bytes())
            if content["version"] != VERSION:
                raise UsageError(f"{path}: baseline version {content['version']} needs a newer trainlint")
            return cls(path, [Entry(*(str(row[key]) for key in Entry._fields)) for row in content["findings"]])
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}; create the baseline with --write-baseline") from error
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise UsageError(f"{path}: not a trainlint baseline ({error})") from error

    def _relative(self, path: str) -> str:
        return Path(os.path.relpath(path, os.path.dirname(self.path))).as_posix()

    def _entry(self, finding: Finding, document: Document | None) -> Entry:
        return Entry(self._relative(finding.span.path), *stable_key(finding, document))

    def new_among(self, findings: Sequence[Finding], document: Document | None) -> list[Finding]:
        """Of one file. An entry excuses one finding, by preference one in the same definition."""
        if not findings:
            return []
        left = Counter(self._by_file.get(self._relative(findings[0].span.path), ()))
        entries = {
            index: self._entry(finding, document) for index, finding in enumerate(findings) if not finding.guarded
        }
        excused = set()
        for exact in (True, False):
            for index, entry in entries.items():
                matches = (
                    known
                    for known in +left
                    if known == entry._replace(definition=entry.definition if exact else known.definition)
                )
                if index not in excused and (known := next(matches, None)):
                    left[known] -= 1
                    excused.add(index)
        return [finding for index, finding in enumerate(findings) if index not in excused]

    def update(
        self, path: str, findings: Sequence[Finding], document: Document | None, ran: Collection[str], is_complete: bool
    ) -> int:
        """Replaces the file's entries for the rules that `ran`, and counts the findings that it records.

        A file that was checked only in part loses no entry.
        """
        # An excuse for a file that does not parse would excuse everything in it.
        new = [self._entry(finding, document) for finding in findings if finding.code != UNREADABLE]
        old = self._by_file.get(self._relative(path), ())
        kept = [entry for entry in old if entry.code not in ran or not is_complete]
        self._by_file[self._relative(path)] = list((Counter(kept) | Counter(new)).elements())
        return len(new)

    def write(self) -> None:
        folder = os.path.dirname(self.path)
        entries = sorted(
            entry for path, rows in self._by_file.items() if not _is_gone(os.path.join(folder, path)) for entry in rows
        )
        rows = ",\n".join(f"    {json.dumps(entry._asdict())}" for entry in entries)
        try:
            atomic.write(self.path, f'{{\n  "version": {VERSION},\n  "findings": [\n{rows}\n  ]\n}}\n'.encode())
        except OSError as error:
            raise UsageError(f"{self.path}: {error.strerror}") from error


def _is_gone(path: str) -> bool:
    """A file in a folder that cannot be read may well be there."""
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return not isinstance(error, PermissionError)
    return False
