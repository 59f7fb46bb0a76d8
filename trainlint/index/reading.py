"""The one pass over a piece's `ast` that finds its uses."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from sys import intern
from typing import Any

from trainlint.index.uses import (
    CHANGED_PARAMETER,
    COMPREHENSION,
    CONTAINER,
    DEFINITION,
    DIVISION,
    GENERATOR,
    HALF_POWER,
    INFINITY,
    LARGE_NUMBER,
    LATE_SLICE,
    LISTED_SET,
    LOOP,
    NEAR_ONE,
    NEGATIVE_NUMBER,
    NOT_A_LITERAL,
    PARAMETER,
    RESULT_OF,
    TINY_NUMBER,
    Site,
    Uses,
)
from trainlint.library.packages import FLUENT_METHODS
from trainlint.source.words import words

_LARGE, _TINY = 60_000, 1e-7
_LONGEST_WORD = 40
_WRAP_THEIR_ARGUMENTS = words(
    "deepcopy weight_norm spectral_norm partial tensor Buffer Parameter float full finfo list tuple dict"
)
_ADD_AN_ITEM = words("append insert extend")
_LOOPS = (ast.For, ast.While, ast.AsyncFor)
_CONTAINERS = (ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.DictComp, ast.GeneratorExp)


def uses_of(nodes: Iterable[ast.AST]) -> Uses:
    read = _Reading()
    read.visit(list(nodes))
    read.words |= read.attributes
    if "Parameter" in read.calls:
        heads = (site.path.rpartition(".")[0] for sites in read.calls.values() for site in sites)
        read.words.update(CHANGED_PARAMETER for head in heads if (head, "Parameter") in read.sources)
    return Uses(
        read.words or _NOTHING,
        read.attributes or _NOTHING,
        read.calls,
        tuple(read.reads),
        tuple(read.assigns),
        tuple(read.binds | read.assigns | read.overwrites),
        tuple(read.overwrites),
        tuple(read.stores),
        tuple(read.sources),
        tuple(sorted(read.imports)),
        read.options,
        tuple(read.globals),
    )


class _Reading:
    """The fields of `Uses`, while they are being filled."""

    def __init__(self) -> None:
        self.words: set[str] = set()
        self.attributes: set[str] = set()
        self.calls: dict[str, tuple[Site, ...]] = {}
        self.reads: set[str] = set()
        self.assigns: set[str] = set()
        self.binds: set[str] = set()
        self.overwrites: set[str] = set()
        self.stores: set[str] = set()
        self.sources: set[tuple[str, str]] = set()
        self.imports: set[tuple[str, str]] = set()
        self.options: dict[str, tuple[object, ...]] = {}
        self.globals: set[str] = set()

    def visit(self, pending: list[Any]) -> None:
        """One flat loop with the commonest nodes first, as this runs over every line of every file."""
        words, attributes, reads, calls = self.words, self.attributes, self.reads, self.calls
        name_kind, attribute_kind, call_kind, constant_kind, load = (
            ast.Name,
            ast.Attribute,
            ast.Call,
            ast.Constant,
            ast.Load,
        )
        for node in pending:
            kind: Any = type(node)
            if kind is name_kind:
                (reads if type(node.ctx) is load else self.assigns).add(node.id)
                words.add(node.id)
                continue
            if kind is constant_kind:
                if type(value := node.value) is str:
                    if len(value) <= _LONGEST_WORD:
                        (attributes if "_" in value else words).add(value)
                elif type(value) is float or (type(value) is int and value > _LARGE):
                    words.update(_number_traits(value))
                continue
            is_discarded = kind is ast.Expr and type(node.value) is call_kind
            if is_discarded or kind is call_kind or kind is attribute_kind:
                call = None if kind is attribute_kind else node.value if is_discarded else node
                base: Any = call.func if call else node
                path = ""
                while type(base) is attribute_kind:
                    attributes.add(base.attr)
                    base, path = base.value, f".{base.attr}{path}"
                if type(base) is name_kind:
                    words.add(base.id)
                    path = base.id + path
                else:
                    pending.append(base)
                    if self._is_a_new_parameter(base):
                        words.add(CHANGED_PARAMETER)
                if call is None:
                    reads.add(intern(path))
                    self.stores.update(() if type(node.ctx) is load else (node.attr,))
                    continue
                pending += call.args
                keywords: tuple[Any, ...] = ()
                for keyword in call.keywords:
                    keywords += (keyword.arg,)
                    words.add(keyword.arg or "")
                    pending.append(keyword.value)
                head, _, name = path.rpartition(".")
                site, earlier = (intern(path), len(call.args), keywords, is_discarded), calls.get(name, ())
                if site not in earlier:
                    calls[intern(name)] = (*earlier, _new_site(Site, site))
                if is_discarded and head:
                    self.binds.update(() if "." in head else (head,))
                if name in _NOTED_CALLS and call.args:
                    self._note_literal_call(name, call)
            elif kind is ast.arg:
                self.sources.add((node.arg, PARAMETER))
            elif kind is not ast.Expr or type(node.value) is not constant_kind:
                if kind in _NOTED:
                    self._note(node, kind)
                for field_name in _CHILD_FIELDS.get(kind, ()):
                    child = getattr(node, field_name)
                    if type(child) is list:
                        pending += child
                    else:
                        pending.append(child)

    def _note_literal_call(self, name: str, node: ast.Call) -> None:
        first = _literal(node.args[0])
        if name in ("list", "tuple", "enumerate"):
            listed = node.args[0]
            is_a_set = getattr(getattr(listed, "func", None), "id", "") == "set"
            if is_a_set or (type(listed) is ast.Name and (listed.id, RESULT_OF + "set") in self.sources):
                self.words.add(LISTED_SET)
            return
        if name in _ADD_AN_ITEM and type(node.func) is ast.Attribute:
            self._note_source(node.func.value, node.args[-1])
        if name in _ADD_AN_ITEM or not isinstance(first, str):
            return
        if name == "float":
            self.words.add(INFINITY if "inf" in first.lower() else LARGE_NUMBER)
        elif name == "register_buffer":
            self.stores.add(first)
            self.sources.update((f".{first}", word) for value in node.args[1:2] for word in _heads(value))
        else:
            given = {each.arg: _literal(each.value) for each in node.keywords}
            flag = next((each for each in map(_literal, node.args) if str(each).startswith("--")), first)
            unset = {"store_true": False, "store_false": True}.get(str(given.get("action")))
            choices = (
                item for each in node.keywords if each.arg == "choices" for item in getattr(each.value, "elts", ())
            )
            name = str(given.get("dest", flag)).lstrip("-").replace("-", "_")
            self.options[name] = (given.get("default", unset), *map(_literal, choices))

    def _note(self, node: Any, kind: type) -> None:
        if kind is ast.Assign or kind is ast.AnnAssign:
            for target in node.targets if kind is ast.Assign else [node.target]:
                self._note_source(target.value if type(target) is ast.Subscript else target, node.value)
        elif kind is ast.BinOp or kind is ast.AugAssign:
            if kind is ast.BinOp and (self._is_a_new_parameter(node.left) or self._is_a_new_parameter(node.right)):
                self.words.add(CHANGED_PARAMETER)
            if kind is ast.AugAssign and type(node.value) is ast.List:
                self._note_source(node.target, node.value)
            elif type(node.op) is ast.Div:
                self.words.add(DIVISION)
            elif type(node.op) is ast.Pow or type(node.op) is ast.LShift:
                self.words.update(_power_traits(node.right if kind is ast.BinOp else node.value))
        elif kind is ast.UnaryOp:
            if type(size := _literal(node)) is int and size <= -100:
                self.words.add(LARGE_NUMBER if size < -_LARGE else NEGATIVE_NUMBER)
        elif kind is ast.Subscript:
            if type(node.ctx) is ast.Store and type(node.value) is ast.Name:
                self.overwrites.add(node.value.id)
        elif kind is ast.Slice:
            self.words.update([LATE_SLICE] if node.lower else ())
        elif kind in _LOOPS:
            self.words.add(LOOP)
        elif kind is ast.comprehension:
            self.words.add(COMPREHENSION)
        elif kind is ast.Global:
            self.globals.update(node.names)
        elif kind is ast.Import or kind is ast.ImportFrom:
            self._note_import(node)
        else:
            self.words.add(DEFINITION)
            self.binds.add(node.name)

    def _is_a_new_parameter(self, node: Any) -> bool:
        if type(node) is ast.Call:
            return "Parameter" in (getattr(node.func, "attr", None), getattr(node.func, "id", None))
        return type(node) is ast.Name and (node.id, "Parameter") in self.sources

    def _note_source(self, target: ast.expr, value: ast.expr) -> None:
        name = target.id if type(target) is ast.Name else f".{target.attr}" if type(target) is ast.Attribute else None
        for word in _heads(value) if name else ():
            self.sources.add((str(name), word))

    def _note_import(self, node: ast.Import | ast.ImportFrom) -> None:
        package = "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            dotted = alias.name if package or alias.asname else alias.name.partition(".")[0]
            name = alias.asname or dotted
            self.binds.add(name)
            self.imports.add((name, package if name == "*" else package + "." * bool(package.strip(".")) + dotted))
            if alias.asname:
                self.sources.add((name, alias.name.rpartition(".")[2]))
            elif dotted != alias.name:
                self.imports.add(("", alias.name))  # `import a.b` runs `a.b`, and binds `a`.


_NOTED = {
    *(ast.Assign, ast.AnnAssign, ast.BinOp, ast.AugAssign, ast.UnaryOp, ast.Subscript, ast.Slice, *_LOOPS),
    *(ast.comprehension, ast.Global, ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
}


_NOTED_CALLS = words("add_argument float register_buffer list tuple enumerate") | _ADD_AN_ITEM
_LEAVES = words(
    "ctx op ops name names module level simple is_async conversion type_comment kind rest kwd_attrs str "
    "annotation returns type_params"
)
"""Annotations are among them: they run nothing that matters, and are a third of some files."""
_CHILD_FIELDS = {
    kind: [name for name in kind._fields if name not in _LEAVES]
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
}
_NOTHING: frozenset[str] = frozenset()
_new_site = tuple.__new__


def _heads(node: Any) -> list[str]:
    """The words that the expression is another name for. What is merely built with a word is not."""
    kind = type(node)
    if kind is ast.Name or kind is ast.Attribute:
        name = node.id if kind is ast.Name else node.attr
        return _heads(node.value) if name in ("min", "max") and kind is ast.Attribute else [name]
    if kind is ast.Call:
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        if name == "Sequential":
            return [name, *(word for each in node.args for word in _heads(each) if word != CONTAINER)]
        if name in _WRAP_THEIR_ARGUMENTS:
            return [name, *(word for each in node.args for word in _heads(each))]
        if name in FLUENT_METHODS and type(node.func) is ast.Attribute:
            return _heads(node.func.value)
        return [name] if name[:1].isupper() else [RESULT_OF + name]
    if kind is ast.Constant:
        return _number_traits(node.value)
    if kind is ast.UnaryOp and type(size := _literal(node)) is int:
        return _number_traits(float(abs(size)))
    if kind is ast.UnaryOp or kind is ast.Starred:
        return _heads(node.operand if kind is ast.UnaryOp else node.value)
    if kind is ast.IfExp:
        return _heads(node.body) + _heads(node.orelse)
    if kind is ast.BinOp and (type(node.left) in _CONTAINERS or type(node.right) in _CONTAINERS):
        return _heads(node.left) + _heads(node.right)
    if kind is ast.BinOp:
        powers = _power_traits(node.right) if type(node.op) is ast.Pow else []
        return [word for word in (*powers, *_heads(node.left)) if word in (LARGE_NUMBER, CONTAINER)]
    if kind in _CONTAINERS:
        items = getattr(node, "elts", None) or getattr(node, "values", None) or [getattr(node, "elt", None)]
        lazy = [GENERATOR] * (kind is ast.GeneratorExp)
        return [CONTAINER, *lazy, *(word for item in items for word in _heads(item))]
    return []


def _number_traits(value: object) -> list[str]:
    if (type(value) is float or type(value) is int) and value and not _TINY < value < _LARGE:
        return (
            [TINY_NUMBER] if value < 1 else [LARGE_NUMBER] if type(value) is float or value % 1000 in (0, 999) else []
        )
    return [NEAR_ONE] if type(value) is float and 0.99 < value < 1 else []


def _power_traits(exponent: ast.expr) -> list[str]:
    size = _literal(exponent)
    if not isinstance(size, int | float):
        return [HALF_POWER] if type(exponent) is ast.BinOp else []
    return [HALF_POWER] if 0 < size < 1 else [LARGE_NUMBER] if size >= 5 else []


def _literal(node: ast.expr) -> object:
    if type(node) is ast.Constant:
        return node.value
    if (
        type(node) is ast.UnaryOp
        and type(node.op) is ast.USub
        and isinstance(size := _literal(node.operand), int | float)
    ):
        return -size
    return NOT_A_LITERAL
