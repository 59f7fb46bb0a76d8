"""A workspace with its configuration and baselines: what the commands and the server lint through."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from trainlint.findings.baseline import Baseline
from trainlint.findings.finding import Finding
from trainlint.findings.fingerprints import stable_key
from trainlint.findings.fixes import Change, FixError, fix_all
from trainlint.linting.config import Configuration
from trainlint.source.document import Document
from trainlint.source.workspace import Workspace

if TYPE_CHECKING:
    from trainlint.linting.linter import Result


@dataclass
class Checker:
    configuration: Configuration
    workspace: Workspace = field(default_factory=Workspace)
    use_baseline: bool = True
    _baselines: dict[str, Baseline] = field(default_factory=dict)

    def lint(self, path: str, workspace: Workspace | None = None) -> Result:
        """In this process, without the cache."""
        from trainlint.linting.linter import lint

        workspace = workspace or self.workspace
        result = lint(path, workspace, self.configuration.for_file(path))
        result.findings = self.beyond_baseline(path, result.findings, workspace)
        return result

    def beyond_baseline(
        self, path: str, findings: Sequence[Finding], workspace: Workspace | None = None
    ) -> list[Finding]:
        name = self.configuration.for_file(path).baseline
        if not (name and self.use_baseline):
            return list(findings)
        if name not in self._baselines:
            self._baselines[name] = Baseline.read(name)
        document = (workspace or self.workspace).readable(path) if findings else None
        return self._baselines[name].new_among(findings, document)

    def fixed(self, path: str, unsafe: bool, spared: Sequence[Finding] = ()) -> Change:
        """The file with its fixes applied, in memory, except those of the `spared` findings."""
        original = self.workspace.document(path)
        kept = {stable_key(finding, original) for finding in spared}

        def findings_in(document: Document) -> list[Finding]:
            if document.unreadable_cells.keys() - original.unreadable_cells.keys():
                raise FixError(f"an edit would break a cell of {path}, so it is unchanged")
            result = self.lint(path, self.workspace.with_overlay(document))
            if result.errors:
                raise FixError(result.errors[0])
            return [finding for finding in result.findings if not kept or stable_key(finding, document) not in kept]

        return fix_all(original, findings_in, unsafe)
