"""Keeps the agent in the programs that a process starts, whatever environment it gives them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

from .handlers import reraise_if_from_handler
from .settings import STARTUP, Settings
from .shells import with_wrappers

PYTHON = re.compile(r"[Pp]ython[\d.]*t?")
ISOLATED = os.path.join(STARTUP, "isolated.py")
_FLAGS = re.compile(r"-([bBdEiIOPqRsSuv]*)(?:([cmWX])(.*))?", re.DOTALL)
_VARIABLE = "PYTHONPATH"


def python_arguments(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Splits `python FLAG... PROGRAM...` before the program, which is `SCRIPT`, `-m MODULE` or `-c CODE`."""
    flags, rest = [words[0]], list(words[1:])
    while rest and rest[0] != "-" and (match := _FLAGS.fullmatch(rest[0])):
        letters, option, value = match.groups()
        flags += [f"-{letter}" for letter in letters]
        rest[:1] = [value] if value else []
        if option in ("c", "m"):
            return flags, [f"-{option}", *rest]
        if option and rest:
            flags += [f"-{option}", rest.pop(0)]
    return flags, rest


def reaching(words: Sequence[str], settings: Settings, folder: str = "") -> list[str]:
    """The same command, rewritten where it would shut the agent out by itself."""
    name = os.path.basename(words[0])
    if name == "env":
        return _through_env(words, settings, folder)
    if name == "sh" and len(words) > 2 and words[1] == "-c":
        return [*words[:2], with_wrappers(words[2]), *words[3:]]
    if PYTHON.fullmatch(name):
        flags, program = python_arguments(words)
        if {"-I", "-E", "-S"} & set(flags) and _can_run(program, folder):
            return [*flags, ISOLATED, settings.entry, *program]
    return list(words)


def _can_run(program: list[str], folder: str) -> bool:
    if program[:1] in (["-c"], ["-m"]):
        return len(program) > 1
    is_source = bool(program) and program[0].endswith(".py") and program[0] != ISOLATED
    return is_source and os.path.isfile(os.path.join(folder, program[0]))


def _through_env(words: Sequence[str], settings: Settings, folder: str) -> list[str]:
    index, own = 1, None
    is_reset = False
    while index < len(words) and (words[index].startswith("-") or "=" in words[index]):
        word = words[index]
        if word == "-u":
            index += 1
            word += "".join(words[index : index + 1])
        if word in ("-", "-i", "--ignore-environment", f"-u{_VARIABLE}", f"--unset={_VARIABLE}"):
            is_reset = True
        elif word.startswith(f"{_VARIABLE}="):
            is_reset, own = True, word.partition("=")[2]
        elif word.startswith("-") and not word.startswith(("-u", "--unset=")):
            return list(words)
        index += 1
    if index >= len(words):
        return list(words)
    assignment = [f"{_VARIABLE}={settings.python_path(own)}"] * is_reset
    return [*words[:index], *assignment, *reaching(words[index:], settings, folder)]


class Children:
    """Each method mends the arguments of one of the calls through which Python starts a program."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def observe(self) -> None:
        posix = sys.modules["posix"]
        for name in ("execv", "execve", "posix_spawn", "posix_spawnp", "system"):
            if hasattr(os, name):
                start = _mending(getattr(os, name), self._system if name == "system" else self._execute)
                setattr(os, name, start)
                setattr(posix, name, start)  # pickle looks for it there, as in `pool.map(os.system, commands)`.
        native: Any = __import__("_posixsubprocess")
        native.fork_exec = _mending(native.fork_exec, self._fork_exec)
        if hasattr(sys.modules.get("subprocess"), "_fork_exec"):  # A .pth file has imported it already.
            vars(sys.modules["subprocess"])["_fork_exec"] = native.fork_exec

    def _execute(self, arguments: list[Any], options: dict[str, Any]) -> None:
        arguments[1] = self._words(arguments[1])
        if len(arguments) > 2:
            arguments[2] = self._environment(arguments[2])
        elif "env" in options:
            options["env"] = self._environment(options["env"])
        else:
            self._environment(None)

    def _system(self, arguments: list[Any], options: dict[str, Any]) -> None:
        self._environment(None)
        arguments[0] = with_wrappers(os.fsdecode(arguments[0]))

    def _fork_exec(self, arguments: list[Any], options: dict[str, Any]) -> None:
        words, folder, pairs = arguments[0], arguments[4], arguments[5]
        arguments[0] = self._words(words, os.fsdecode(folder or ""))
        mended = self._environment(None if pairs is None else dict(pair.split(b"=", 1) for pair in pairs))
        if mended is not None:
            arguments[5] = [os.fsencode(f"{name}={value}") for name, value in mended.items()]

    def _words(self, words: Sequence[Any], folder: str = "") -> list[str]:
        return reaching([os.fsdecode(word) for word in words], self._settings, folder)

    def _environment(self, given: Mapping[Any, Any] | None) -> dict[str, str] | None:
        """None stands for the one that children inherit. It is mended behind `os.environ`, which stays the job's."""
        own = os.environ if given is None else {os.fsdecode(name): os.fsdecode(each) for name, each in given.items()}
        path = self._settings.python_path(own.get(_VARIABLE))
        if given is not None:
            return {**own, _VARIABLE: path}
        if self._settings.entry not in own.get(_VARIABLE, ""):
            os.putenv(_VARIABLE, path)
        return None


def _mending(original: Callable[..., Any], mend: Callable[[list[Any], dict[str, Any]], None]) -> Callable[..., Any]:
    @wraps(original)
    def start(*args: Any, **options: Any) -> Any:
        arguments = list(args)
        try:
            mend(arguments, options)
        except Exception as error:  # The original knows what to say about wrong arguments.
            reraise_if_from_handler(error)
        return original(*arguments, **options)

    return start
