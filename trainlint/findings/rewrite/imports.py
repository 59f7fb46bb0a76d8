"""How a fix names a library's function."""

from __future__ import annotations

from trainlint.index.survey import Survey


def spelling_at(dotted: str, survey: Survey, row: int) -> str | None:
    """The shortest way to write the name on that row, with the imports that are there."""
    package, _, rest = dotted.partition(".")
    if package == "builtins":
        return None if survey.bindings_at(rest, row) else rest
    spelled = [
        name + dotted.removeprefix(imported)
        for name, bindings in survey.bindings.items()
        if (imported := next(filter(None, (binding.imported for binding in bindings)), None))
        and f"{dotted}.".startswith(f"{imported}.")
        and survey.imported_as(name, row) == imported
    ]
    return min(spelled, key=lambda text: (len(text), text), default=None)


def row_for_import(package: str, survey: Survey, row: int) -> int | None:
    """Where `import package` can go for a use on that row: right above an import that loads the package anyway.

    Any earlier, it could come before the set-up that the package reads as it loads, such as `OMP_NUM_THREADS`.
    """
    if any(binding.imported != package or binding.namespace.start for binding in survey.bindings_at(package, row)):
        return None
    loading = (
        binding.row
        for bindings in survey.bindings.values()
        for binding in bindings
        if (binding.imported or "").partition(".")[0] == package and binding.block.start == 0 and binding.row < row
    )
    return min(loading, default=None)
