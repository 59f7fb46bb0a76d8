"""How a finding reads in the editor."""

from __future__ import annotations

from lsprotocol import types

from trainlint.findings.finding import Finding, Verdict
from trainlint.linting import registry
from trainlint.linting.pages import page
from trainlint.reporters.text import message_with_verdict, verdict_line
from trainlint.server.places import Places

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


def diagnostic(finding: Finding, places: Places) -> types.Diagnostic:
    return types.Diagnostic(
        places.location(finding.span).range,
        message_with_verdict(finding),
        severity=types.DiagnosticSeverity.Hint if finding.dismissed else _SEVERITIES[finding.severity],
        code=finding.code,
        source="trainlint",
        related_information=[
            types.DiagnosticRelatedInformation(places.location(note.span), note.message) for note in finding.related
        ],
    )


def explanation(finding: Finding) -> str:
    """Markdown: what the probe saw, if it was asked, and the rule's page."""
    return (_evidence(finding.probe) if finding.probe else "") + page(registry.entries()[finding.code])


def _evidence(verdict: Verdict) -> str:
    lines = [
        f"probe: {verdict_line(verdict)}",
        *(f"{name}: {trial.verdict}  {trial.witness or ''}".rstrip() for name, trial in verdict.precisions.items()),
        *(f"assuming {assumption}" for assumption in verdict.assumptions),
    ]
    # Fenced, since witnesses quote the user's code.
    return "\n".join(["```text", *lines, "```", "", ""])
