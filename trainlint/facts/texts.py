"""Tokenizers, and where the text that they are given comes from."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from trainlint.facts.contexts import outermost_starts
from trainlint.facts.libraries import built_by, receiver_of
from trainlint.graph.definitions import scopes_of
from trainlint.graph.values import Attribute, Call, Element, Items, Opaque, Operator, Parameter, Value, spelling
from trainlint.library import models, names
from trainlint.program.callers import in_callers
from trainlint.program.constants import constant, constants, reachable
from trainlint.program.instances import appended_to, callables, contents, objects
from trainlint.program.naming import is_named
from trainlint.program.origins import alternatives, called
from trainlint.program.references import parts_mentioning
from trainlint.source.words import words

MAX_SOURCES = 150
ENCODES = words("encode encode_plus batch_encode_plus")
_KEEPS_THE_START = words("strip rstrip lstrip")


def is_a_tokenizer(value: Value) -> bool:
    makers = [maker for each in objects(value) if (maker := built_by(each)) and not maker.startswith("typing.")]
    return any("Tokenizer" in each for each in makers) if makers else is_named(value, names.A_TOKENIZER)


def tokenizer_of(call: Call) -> Value | None:
    """Where the call turns text into ids."""
    found = receiver_of(call, *ENCODES) or call.function
    is_a_processor = "images" in call.keywords
    return (
        found if call.argument(0, "text") and not (called(call) or is_a_processor) and is_a_tokenizer(found) else None
    )


def checkpoints_of(tokenizer: Value) -> list[str]:
    """The names that it is seen to be loaded from, and that of its class."""
    built = (each for one in (tokenizer, *in_callers(tokenizer)) for each in callables(one) if isinstance(each, Call))
    loads = [each for each in built if spelling(each) == "from_pretrained" and each.inputs[1:]]
    found = [name for each in loads for name in constants(each.inputs[1], None) if isinstance(name, str)]
    return found + [name for each in loads if (name := called(each)) and "Auto" not in name]


def families_near(value: Value) -> list[str]:
    """The checkpoints and tokenizer classes that its scripts, its file or the project's configs name."""
    module = value.scope.module
    parts = (part for start in outermost_starts(value) for part in start.reach.parts)
    written = {word for part in parts for word in part.piece.uses.words if "/" in word}
    configured = (
        each.value for option in models.CHECKPOINT_OPTIONS for each in module.project.settings_of(option, module)
    )
    written.update(name for name, _ in module.outline.imports if "Tokenizer" in name and "Auto" not in name)
    return sorted(written.union(each for each in configured if isinstance(each, str)))


def template_behind(text: Value) -> Call | None:
    """The call of a chat template whose result the text may start with."""
    found = {text: None}
    pending = [text]
    for current in pending:
        for each in filter(reachable, alternatives(current)):
            if isinstance(each, Call) and _renders(each):
                return each
            new = [one for one in (*_starts_of(each), *appended_to(current)) if one not in found]
            found |= dict.fromkeys(new)
            pending += new if len(found) < MAX_SOURCES else []
    return None


def _renders(call: Call) -> bool:
    is_a_template = any(spelling(each) == models.CHAT_TEMPLATE for each in (call.function, *callables(call.function)))
    return is_a_template and constant(call.argument(None, "tokenize")) is False


def _starts_of(text: Value) -> Iterator[Value]:
    """Of a list of texts, those of its items."""
    match text:
        case Operator(name="add", operands=[first, _]):
            yield first
        case Operator(name="getitem", operands=[whole, key]):
            if isinstance(name := constant(key), str):
                yield from _stored_as(name, text)
            elif not (isinstance(key, Operator) and key.name == "slice" and constant(key.operands[0])):
                yield whole
        case Element(index=None):
            yield text.whole
        case Call(function=Attribute(name=method, base=base)) if method in _KEEPS_THE_START:
            yield base
        case Opaque(node=cst.FormattedString(parts=[cst.FormattedStringExpression(), *_]), parts=[first, *_]):
            yield first
        case Parameter():
            yield from in_callers(text)
        case _:
            yield from contents(text)


def _stored_as(key: str, read: Value) -> Iterator[Value]:
    """A dataset's `map` carries a column from one function of a file to another."""
    parts = parts_mentioning(read.scope.module, frozenset([key]))
    for each in (value for scope in scopes_of(parts) for value in scope.values):
        if isinstance(each, Items) and each.keys:
            yield from (item for name, item in zip(each.keys, each.items, strict=True) if constant(name) == key)
        elif isinstance(each, Operator) and each.name == "setitem" and constant(each.operands[1]) == key:
            yield each.operands[2]
