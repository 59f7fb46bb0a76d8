"""Findings of earlier runs, valid while every file that they were derived from is unchanged."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from trainlint import __version__
from trainlint.findings.finding import Finding
from trainlint.linting import registry
from trainlint.source import atomic
from trainlint.source.workspace import Reads, Workspace

FOLDER_NAME = ".trainlint_cache"


class Cache:
    """One JSON file. Whatever is wrong with it costs time and nothing else."""

    def __init__(self, folder: str) -> None:
        self._path = Path(folder, "results.json")
        self._program = _program_digest()
        self._entries: dict[str, Any] = {}
        self._changed = False
        with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
            stored = json.loads(self._path.read_bytes())
            self._entries = dict(stored["files"]) if stored["program"] == self._program else {}

    def get(self, path: str, settings_key: str, workspace: Workspace) -> tuple[list[Finding], bool] | None:
        """The findings, and whether all of the file could be read."""
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            key, reads, rows, is_complete = self._entries[path]
            if key == settings_key and path in reads and workspace.is_current(reads):
                return [Finding.from_row(row) for row in rows], bool(is_complete)
        return None

    def put(self, path: str, settings_key: str, reads: Reads, findings: list[Finding], is_complete: bool) -> None:
        self._entries[path] = [settings_key, reads, [finding.to_row() for finding in findings], is_complete]
        self._changed = True

    def save(self) -> None:
        # A link that came with a cloned repository must not redirect the write.
        if not self._changed or self._path.is_symlink() or self._path.parent.is_symlink():
            return
        files = {path: entry for path, entry in self._entries.items() if os.path.exists(path)}
        with suppress(OSError):
            if not self._path.parent.exists():
                self._path.parent.mkdir(parents=True)
                self._path.with_name(".gitignore").write_text("*\n")
            atomic.write(
                str(self._path),
                json.dumps({"program": self._program, "files": files}).encode(),
                durable=False,
            )


def _program_digest() -> str:
    """Changes with every install of trainlint or of its parser, and with every edit to trainlint itself."""
    sources = sorted({*Path(__file__).parent.parent.rglob("*.py"), *registry.rules_folder().rglob("*.py")})
    if (parser := find_spec("libcst")) and parser.origin:
        sources.append(Path(parser.origin))
    state = [(str(path), (found := path.stat()).st_mtime_ns, found.st_size) for path in sources]
    return hashlib.sha256(repr((state, __version__, sys.version)).encode()).hexdigest()
