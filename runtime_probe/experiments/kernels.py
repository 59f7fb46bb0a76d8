"""A script's determinism switches, under which a kernel is repeated."""

from __future__ import annotations

from typing import Any

from trainlint.api import AttributeStore, Call, Determinism, constant

from ..slice.program import Program


def determinism_switches(asked: Determinism) -> dict[str, Any]:
    program = Program()
    for setting in asked.settings:
        if isinstance(setting, AttributeStore):
            program.let(
                "switch", f"setattr(torch.backends.cudnn, 'deterministic', {constant(setting.value) is not False})"
            )
        elif isinstance(setting, Call):
            mode, warns = constant(setting.argument(0, "mode")), constant(setting.keywords.get("warn_only"))
            program.let("switch", f"torch.use_deterministic_algorithms({mode is not False}, warn_only={warns is True})")
    if any(request not in asked.settings for request in asked.partial):
        program.let("switch", "torch.use_deterministic_algorithms(True, warn_only=True)")
    program.assume("the kernel gets random inputs of a usual size")
    return program.as_function()
