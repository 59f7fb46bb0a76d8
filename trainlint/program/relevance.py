"""Whether a function can lead to certain words, judged from text so that nothing else is parsed."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterator

from trainlint.graph.definitions import Class, Function
from trainlint.graph.values import Defined, Imported, Value
from trainlint.library.libraries import HOOKS
from trainlint.program.origin import class_member, lineage, resolve
from trainlint.program.triggers import triggers_enabled

MAX_DEPTH = 5
_CALLED = re.compile(r"(?<![\w.])(?:(\w+)(?:(?<=super)\(\))?\.)?(\w+)\(")
_PASSED = re.compile(r"[(=]([a-z_]\w*)[,)]")


def leads_to(definition: Function | Class, words: re.Pattern[str], depth: int = 0) -> bool:
    """A method of an object that is built elsewhere is not seen, unless its class leads there too."""
    answers, key = definition.module.project.answers, (definition, words)
    if key not in answers:
        answers[key] = False
        is_direct = not triggers_enabled() or words.search(definition.piece.text) is not None
        answers[key] = is_direct or (
            depth < MAX_DEPTH and any(leads_to(each, words, depth + 1) for each in _callees(definition))
        )
    return bool(answers[key])


def _callees(definition: Function | Class) -> list[Function | Class]:
    answers, key = definition.module.project.answers, (definition, "callees")
    if key not in answers:
        answers[key] = list(dict.fromkeys(_find_callees(definition)))
    found: list[Function | Class] = answers[key]
    return found


def _find_callees(definition: Function | Class) -> Iterator[Function | Class]:
    if isinstance(definition, Class):
        members = (class_member(definition, name) for name in ("__init__", *HOOKS))
        yield from (member for member in members if isinstance(member, Function))
        return
    text, module, owner = definition.piece.text, definition.module, definition.owner
    named = [
        *_CALLED.findall(text),
        *(("", name) for name in _PASSED.findall(text) if f"def {name}(" in module.document.text),
    ]
    for receiver, name in dict.fromkeys(named):
        found: Value | Function | Class | None = None
        if receiver in ("self", "cls", "super") and owner:
            classes = lineage(owner)[receiver == "super" :]
            found = next(filter(None, (cls.declared(name) for cls in classes)), None)
        elif receiver:
            found = module.declared(receiver)
            found = Imported(found.node, found.place, f"{found.dotted}.{name}") if isinstance(found, Imported) else None
        elif not hasattr(builtins, name):
            found = module.declared(name)
        if isinstance(found, Value) and isinstance(resolved := resolve(found), Defined):
            found = resolved.definition
        if isinstance(found, Function | Class):
            yield found
