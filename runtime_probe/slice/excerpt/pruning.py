"""Keeps the statements that are watched or act on the scene, and those that they depend on."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from .dataflow import Dataflow
from .plan import ACTIONS, LIBRARY, SCENE
from .steps import Key, Step, arguments, root
from .transcription import Unit

_EXITS = (ast.Return, ast.Break, ast.Continue)
_MADE_FROM_THEM = (ast.Call, ast.Subscript, ast.Dict, ast.BinOp)


def prune(flow: Dataflow) -> list[Unit]:
    """Cuts the units down in place, and gives those of which anything is left."""
    for step in flow.steps:
        # A call that is not run needs no arguments but those that come from the scene.
        calls = [each for each in step.parts if isinstance(each, ast.Call) and root(each) not in flow.units]
        for call in (each for each in calls if flow.is_free(each.func, step.unit) and root(each) != LIBRARY):
            _forget(call, lambda each, unit=step.unit: not _is_worth_passing(each, unit, flow))  # type: ignore[misc]
        step.__post_init__()
    kept = _Kept(flow)
    for step in kept.steps:
        for _, call in flow.calls(step):
            _forget(call, kept.unread.__contains__, keep_places=True)
    nodes = {step.node for step in kept.steps}
    for unit in flow.units.values():
        unit.tree.body = list(_only(nodes, unit.tree.body, unit, flow))
    return [unit for unit in flow.units.values() if unit.tree.body]


def _forget(call: ast.Call, is_needless: Callable[[ast.expr], bool], keep_places: bool = False) -> None:
    was_given_any = bool(call.args or call.keywords)
    for keyword in call.keywords if keep_places else ():
        keyword.value = ast.Constant(...) if is_needless(keyword.value) else keyword.value
    call.keywords = [each for each in call.keywords if keep_places or not is_needless(each.value)]
    call.args = [
        ast.Constant(...) if is_needless(each) else each for each in call.args if keep_places or not is_needless(each)
    ]
    if was_given_any and not (call.args or call.keywords):
        call.args = [ast.Constant(...)]


def _is_worth_passing(argument: ast.expr, unit: Unit, flow: Dataflow) -> bool:
    is_followed = flow.follows_data and flow.is_staged(argument, unit)
    return is_followed or flow.holds(argument, unit) or _must_run(argument, flow)


def _must_run(node: ast.AST, flow: Dataflow) -> bool:
    return any(_is_action(each) or (isinstance(each, ast.Name) and each.id in flow.units) for each in ast.walk(node))


def _is_action(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in ACTIONS and root(node) == SCENE


class _Kept:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self.steps: set[Step] = set()
        self.unread: dict[ast.expr, tuple[Key, Step]] = {}
        """Arguments for parameters that no kept statement reads."""
        self._read: set[Key] = set()
        self._running: set[Unit] = set()
        self._callers = {unit: step for step in flow.steps for unit, _ in flow.calls(step)}
        self._callers |= {flow.units[name]: step for step in flow.steps for name in flow.handed_on(step)}
        needed = list(filter(self._acts, flow.steps))
        while needed:
            for step in needed:
                self._keep(step)
            while argument := next((each for each, (key, _) in self.unread.items() if key in self._read), None):
                self._note_reads(argument, self.unread.pop(argument)[1])
            needed = [step for step in flow.steps if step not in self.steps and self._is_needed(step)]

    def _keep(self, step: Step | None) -> None:
        if step is None or step in self.steps:
            return
        self.steps.add(step)
        self._running.add(step.unit)
        for unit, call in self._flow.calls(step):
            given = arguments(unit, call)
            self.unread |= {each: (key, step) for key, each in given if not _must_run(each, self._flow)}
        self._note_reads(step.node, step)
        self._keep(step.parent or self._callers.get(step.unit))

    def _note_reads(self, node: ast.AST, step: Step) -> None:
        is_read = isinstance(getattr(node, "ctx", None), ast.Load) or isinstance(step.node, ast.AugAssign)
        is_for_effect = isinstance(step.node, ast.Expr) and node is getattr(step.node.value, "func", None)
        if is_read and not is_for_effect and (key := self._flow.key_of(node, step.unit)):
            self._read.add(key)
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.stmt) and child not in self.unread:
                self._note_reads(child, step)

    def _acts(self, step: Step) -> bool:
        flow, unit = self._flow, step.unit
        if any(map(_is_action, step.parts)):
            return True
        call = getattr(step.node, "value", None)
        if isinstance(call, ast.Call) and root(call) not in flow.units:
            given = (*call.args, *(each.value for each in call.keywords))
            may_change_them = isinstance(step.node, ast.Expr) or flow.is_free(call.func, unit)
            if may_change_them and any(
                not isinstance(each, _MADE_FROM_THEM) and flow.holds(each, unit) for each in given
            ):
                return True
        match step.node:
            case ast.Expr(value=ast.Call(func=callee)):
                return root(callee) not in flow.units and flow.holds(callee, unit)
            case ast.Assign(targets=[ast.Attribute(value=changed) | ast.Subscript(value=changed)], value=value):
                return flow.holds(changed, unit) and not (
                    flow.is_free(value, unit) and ast.unparse(changed) == f"{SCENE}.module"
                )
            case ast.AugAssign(target=changed):
                loop = step.parent.node if step.parent else None
                is_an_item = isinstance(loop, ast.For) and root(changed) in ast.unparse(loop.target).split(", ")
                return flow.holds(changed, unit) and (is_an_item or not isinstance(changed, ast.Name))
            case ast.Assign(value=ast.Call() as call):  # `model = model.half()`
                return (
                    root(call) == SCENE
                    and flow.holds(call.func, unit)
                    and f"{SCENE}.module." not in ast.unparse(call.func)
                )
        return False

    def _is_needed(self, step: Step) -> bool:
        flow = self._flow
        inner = [each.iter for each in step.parts if isinstance(each, ast.comprehension)]
        keys = [
            flow.changed(step),
            *(key for key, value in step.bindings if key[0] in ("", ".", step.unit.tree.name) and value not in inner),
        ]
        is_running = step.unit in self._running
        if any(key in self._read and flow.is_known(key) for key in keys):
            return True
        if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in step.parts):
            return is_running
        if isinstance(step.node, ast.Return) and is_running and ("", step.unit.tree.name) in self._read:
            return True
        return is_running and isinstance(step.node, _EXITS) and self._changes_the_course(step)

    def _changes_the_course(self, leaving: Step) -> bool:
        """An exit under a test of free values is taken not to happen."""
        left, branch = leaving.parent, leaving.parent
        while left and (isinstance(leaving.node, ast.Return) or not isinstance(left.node, ast.For)):
            left = left.parent
        if branch is None or (left and left not in self.steps):
            return False
        if branch in self.steps or not isinstance(branch.node, ast.If):
            return branch in self.steps
        names = (each for each in branch.parts if isinstance(each, ast.Name))
        is_periodic = any(isinstance(each, ast.Mod) for each in branch.parts)
        return is_periodic or not any(self._flow.is_free(name, leaving.unit) for name in names)


def _only(kept: set[ast.stmt], body: list[ast.stmt], unit: Unit, flow: Dataflow) -> Iterator[ast.stmt]:
    for node in (each for each in body if each in kept):
        if isinstance(node, ast.If | ast.For | ast.With):
            node.body = list(_only(kept, node.body, unit, flow)) or [ast.Pass()]
        if isinstance(node, ast.If):
            node.orelse = list(_only(kept, node.orelse, unit, flow))
        if isinstance(node, ast.With) and all(flow.is_free(each.context_expr, unit) for each in node.items):
            yield from node.body
        else:
            yield node
