"""The DeepSpeed configurations under which a script's Trainer is started."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from trainlint.graph.definitions import Module
from trainlint.graph.values import Call, Value
from trainlint.index.settings import Setting
from trainlint.program.calls import entries_of, expanded
from trainlint.program.constants import constant, constants
from trainlint.program.launches import beside, flags_for, named_file
from trainlint.source.spans import Span


class Block(NamedTuple):
    """The `scheduler` or the `optimizer` of a configuration."""

    type: str
    at: Value | Span
    flag: Setting | None
    """That of the launch script which names the configuration."""


def blocks(kind: str, settings: Call | None, script: Module) -> Iterator[Block]:
    """From the `deepspeed` of the Trainer's settings, or from the flags of each command that starts the script."""
    given = expanded(settings).keywords.get("deepspeed") if settings else None
    if given:
        written = (entries_of(given) or {}).get(kind)
        name = (entries_of(written) or {}).get("type") if written else None
        yield from [Block(constant(name), name, None)] if name and isinstance(constant(name), str) else []
        paths = [each for each in constants(given, None) if isinstance(each, str)]
        yield from (
            each for path in paths[:1] * (len(paths) == 1) for each in _in_file(kind, path, script.path, None, script)
        )
    if settings is None:
        for flag in flags_for(script, "deepspeed"):
            yield from _in_file(kind, flag.value, flag.span.path, flag, script)
    for flag in flags_for(script, "deepspeed_config_file"):
        yield from _in_file(kind, flag.value, flag.span.path, flag, script)
    for flag in flags_for(script, "config_file"):
        for each in named_file(flag.value, flag.span.path, "deepspeed_config_file", script):
            if each.option == "deepspeed_config_file":
                yield from _in_file(kind, each.value, flag.span.path, flag, script)


def _in_file(kind: str, path: object, named_in: str, flag: Setting | None, script: Module) -> Iterator[Block]:
    for each in named_file(path, named_in, kind, script):
        if each.keys == (kind, "type") and isinstance(each.value, str):
            yield Block(each.value, each.span, flag)


def choice_beside(
    block: Block, option: str, settings: Call | None, script: Module
) -> tuple[object, Value | Span] | None:
    """What the code or the same command chooses for that setting of the Trainer, and where."""
    if settings:
        given = expanded(settings).keywords.get(option)
        return (constant(given), given) if given and isinstance(constant(given), str) else None
    flag = beside(block.flag, option, script) if block.flag else None
    return (flag.value, flag.span) if flag and isinstance(flag.value, str) else None
