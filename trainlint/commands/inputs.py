"""The files that a command was given, or standard input in the place of one."""

from __future__ import annotations

import os
import sys
from argparse import Namespace

from trainlint.linting.config import Configuration
from trainlint.linting.selection import find_files, is_excluded
from trainlint.source import atomic
from trainlint.source.document import Document
from trainlint.source.errors import Unreadable, UsageError
from trainlint.source.workspace import Workspace, read_bytes


class Inputs:
    def __init__(self, arguments: Namespace, configuration: Configuration) -> None:
        self.from_stdin = "-" in arguments.paths or arguments.stdin_filename is not None
        self.stdin_content = b""
        if not self.from_stdin:
            self.paths = find_files(arguments.paths or ["."], configuration, arguments.force_exclude)
            return
        if set(arguments.paths) - {"-"}:
            raise UsageError("standard input cannot be linted together with paths")
        path = os.path.abspath(arguments.stdin_filename or "-")
        self.stdin_content = sys.stdin.buffer.read()
        self.paths = [] if arguments.force_exclude and is_excluded(path, configuration) else [path]

    def workspace(self) -> Workspace:
        return Workspace(contents=dict.fromkeys(self.paths, self.stdin_content) if self.from_stdin else None)

    def save(self, document: Document, read_from: Workspace, errors: list[str]) -> bool:
        path = document.path
        try:
            if self.from_stdin:
                self.stdin_content = document.encode(self.stdin_content)
                return True
            original = read_bytes(path)
            if not read_from.has_read(path, original):
                raise Unreadable("it changed while it was being linted")
            atomic.write(path, document.encode(original))
        except (OSError, UnicodeError, Unreadable) as error:
            errors.append(f"{path} is unchanged: {getattr(error, 'strerror', error)}")
            return False
        return True
