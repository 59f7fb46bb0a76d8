"""Whether a script may run as several processes."""

from __future__ import annotations

from trainlint.analysis.definitions import Module
from trainlint.analysis.survey import survey
from trainlint.knowledge.libraries import SIGNS_OF_SEVERAL_PROCESSES

MAX_FILES = 60


def may_have_several_processes(script: Module) -> bool:
    """Whether the script, or a file of the project that it leads to, knows of ranks or of a library that has them."""
    modules = [script]
    for module in modules:
        names = survey(module)
        if names.words & SIGNS_OF_SEVERAL_PROCESSES or not names.is_complete or len(modules) > MAX_FILES:
            return True
        imported = (module.project.imported(dotted, module) for dotted in sorted(names.imports))
        modules += [each for each in dict.fromkeys(imported) if each and each not in modules]
    return False
