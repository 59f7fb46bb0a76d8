"""Three ways to remember an answer: about a value, about a definition, and about the index alone."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from trainlint.graph.values import Value

MAX_QUERY_DEPTH = 120
_UNASKED: Any = object()

P = ParamSpec("P")

R = TypeVar("R")
Query = Callable[Concatenate[Value, P], R]


def query(unknown: Callable[[Value], Any]) -> Callable[[Query[P, R]], Query[P, R]]:
    """Remembers the answer for each value. A cycle, or a chain that is too long, gets the `unknown` answer."""

    def decorate(compute: Query[P, R]) -> Query[P, R]:
        @wraps(compute)
        def ask(value: Value, /, *arguments: P.args, **keywords: P.kwargs) -> R:
            project = value.place.scope.module.project
            answers, key = project.answers, (compute, value, arguments)
            if (found := answers.get(key, _UNASKED)) is _UNASKED:
                found = unknown(value)
                if project.query_depth < MAX_QUERY_DEPTH:
                    answers[key] = found
                    project.query_depth += 1
                    try:
                        found = answers[key] = compute(value, *arguments, **keywords)
                    finally:
                        project.query_depth -= 1
            return found  # type: ignore[no-any-return]

        return ask

    return decorate


D = TypeVar("D", bound=Hashable)


def remembered(compute: Callable[Concatenate[D, P], R]) -> Callable[Concatenate[D, P], R]:
    """For a question about a definition, a statement or a module, which never leads back to itself."""

    @wraps(compute)
    def ask(subject: D, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        answers, key = subject.module.project.answers, (compute, subject, *arguments)  # type: ignore[attr-defined]
        if key not in answers:
            answers[key] = compute(subject, *arguments, **keywords)
        return answers[key]  # type: ignore[no-any-return]

    return ask


def indexed(compute: Callable[Concatenate[D, P], R]) -> Callable[Concatenate[D, P], R]:
    """Like `remembered`, for a question that looks at no value. Its answer serves later files too."""

    @wraps(compute)
    def ask(subject: D, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        module = subject.module  # type: ignore[attr-defined]
        return module.project.from_index(module, (compute, subject, arguments), compute, subject, *arguments)  # type: ignore[no-any-return]

    return ask
