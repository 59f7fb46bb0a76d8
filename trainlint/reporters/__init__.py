"""One module for each output format, each with `write(findings, workspace, stream)`."""

import importlib
from collections.abc import Sequence
from typing import TextIO

from trainlint.findings.finding import Finding
from trainlint.source.workspace import Workspace

FOR_PEOPLE = ("full", "concise")
FORMATS = (*FOR_PEOPLE, "json", "github", "gitlab", "sarif")


def write(
    format_name: str, findings: Sequence[Finding], workspace: Workspace, stream: TextIO, errors: Sequence[str] = ()
) -> None:
    """Only SARIF has a place for the errors of the run itself."""
    if findings or format_name not in FOR_PEOPLE:
        extra = [errors] if format_name == "sarif" else []
        importlib.import_module(f"{__name__}.{format_name}").write(findings, workspace, stream, *extra)
