"""Lowers LibCST statements: control flow decides which values reach each variable."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import libcst as cst
from libcst.helpers import get_full_name_for_node

from trainlint.graph import definitions
from trainlint.graph.expressions import ExpressionLowering, operator_name
from trainlint.graph.scope import Arm, Variables
from trainlint.graph.values import (
    Choice,
    Constant,
    Defined,
    Element,
    Imported,
    Opaque,
    Operator,
    Parameter,
    Place,
    Region,
    Value,
)
from trainlint.index.outline import Piece, piece_of
from trainlint.source.chunks import Parsed


class Lowering(ExpressionLowering):
    """Methods that take statements return whether execution can go on after them."""

    def start(self, parsed: Parsed, statement: cst.CSTNode) -> None:
        self.place = Place(self.scope, parsed, statement, None)

    def function(
        self,
        node: cst.FunctionDef | cst.Lambda,
        arguments: Mapping[str, Value | None],
        body: Sequence[Piece | list[str]],
    ) -> None:
        """`arguments` maps a parameter to its argument, or to `None` where the call leaves it to its default.

        A `body` stands in for the node's own. In it, a statement that is left out is the names that it assigns.
        """
        for parameter in definitions.all_parameters(node):
            name = parameter.name.value
            default = self.lower(parameter.default) if parameter.default else None
            argument = (arguments[name] or default) if name in arguments else None
            self.bind(name, self.add(Parameter(parameter, self.place, name, default, argument)))
        if isinstance(node, cst.Lambda):
            self.scope.returns.append(self.lower(node.body))
            return
        header = self.place
        goes_on = all([self._piece(piece) for piece in body]) if body else self.block(node.body.body)  # noqa: C419
        if goes_on and self.scope.returns:
            self.scope.returns.append(self.add(Constant(node.name, header.within(self.place.region), None)))

    def _piece(self, piece: Piece | list[str]) -> bool:
        if isinstance(piece, list):
            for name in piece:
                self.bind(name, self.add(Opaque(self.place.statement, self.place, [])))
            return True
        parsed, statements = piece.statements()
        self.place = Place(self.scope, parsed, self.place.statement, self.place.region)
        return self.block(statements)

    def block(self, statements: Iterable[cst.CSTNode]) -> bool:
        goes_on = True
        for node in statements:
            if type(node) is cst.SimpleStatementLine:
                goes_on &= self.block(node.body)
            else:
                self.place = Place(self.scope, self.place.parsed, node, self.place.region)
                goes_on &= self._statement(node)
        return goes_on

    def _statement(self, node: cst.CSTNode) -> bool:
        if type(node) is cst.Assign:
            value = self.lower(node.value)
            for target in node.targets:
                self.assign(target.target, value)
        elif type(node) is cst.Expr:
            self.lower(node.value)
        elif type(node) is cst.If:
            return self._if(node)
        elif type(node) is cst.Return:
            result = self.lower(node.value) if node.value else self.add(Constant(node, self.place, None))
            self.scope.returns.append(result)
            self.scope.exits.add(self.place.region)
            return False
        else:
            return self._rarer_statement(node)
        return True

    def _rarer_statement(self, node: cst.CSTNode) -> bool:
        match node:
            case cst.AugAssign():
                operands = [self.lower(node.target), self.lower(node.value)]
                result = Operator(node, self.place, operator_name(node.operator), operands, in_place=True)
                self.assign(node.target, self.add(result))
            case cst.AnnAssign(value=cst.BaseExpression() as value):
                self.assign(node.target, self.lower(value))
            case cst.For() | cst.While():
                self._loop(node)
            case cst.With():
                return self._with(node)
            case cst.Raise():
                if node.exc:
                    self.lower(node.exc)
                self.scope.exits.add(self.place.region)
                return False
            case cst.Continue() | cst.Break():
                self.variables.leave_iteration()
                self.scope.exits.update([self.place.region] if isinstance(node, cst.Break) else ())
                return False
            case cst.Assert():
                self.lower(node.test)
                if node.msg:
                    self.lower(node.msg)
            case cst.Del():
                self.assign(node.target, self.add(Opaque(node.target, self.place, [self.lower(node.target)])))
            case cst.Import() | cst.ImportFrom():
                self._import(node)
            case cst.FunctionDef():
                function = definitions.Function.nested(node, self.place)
                self.bind(node.name.value, self.add(Defined(node.name, self.place, function)))
            case cst.ClassDef():
                defined = definitions.Class(piece_of(node, self.place.parsed), self.scope.module, self.scope)
                self.bind(node.name.value, self.add(Defined(node.name, self.place, defined)))
            case cst.Try() | cst.TryStar():
                return self._try(node)
            case cst.Match():
                subject = self.add(Opaque(node.subject, self.place, [self.lower(node.subject)]))
                region = Region("if", subject, self.place.region)
                arms = [self._arm(case.body.body, region) for case in node.cases]
                self._merge([*arms, (Variables(self.variables), self.place.region)])
        return True

    def _arm(self, body: Iterable[cst.CSTNode], region: Region | None) -> Arm | None:
        variables = Variables(self.variables)
        with self.inside(region, variables):
            return (variables, region) if self.block(body) else None

    def _if(self, node: cst.If) -> bool:
        test, outer = self.lower(node.test), self.place.region
        otherwise = node.orelse.body.body if isinstance(node.orelse, cst.Else) else [node.orelse] if node.orelse else []
        arms = [
            self._arm(node.body.body, Region("if", test, outer)),
            self._arm(otherwise, Region("else", test, outer)),
        ]
        alive = [arm for arm in arms if arm]
        if len(alive) == 1 and self.scope.function:
            # After an early exit, the rest of the block runs under the other arm's condition.
            self.place = self.place.within(alive[0][1])
        return self._merge(arms)

    def _merge(self, arms: Sequence[Arm | None]) -> bool:
        alive = [arm for arm in arms if arm]
        for name in dict.fromkeys(name for variables, _ in alive for name in variables.changes):
            reaching = [(variables.get(name) or self._unassigned(name), region) for variables, region in alive]
            options = [(value, region) for value, region in reaching if value]
            merged = options[0][0] if len(options) == 1 else self.add(Choice(options[0][0].node, self.place, options))
            self.variables.changes[name] = merged
        return bool(alive)

    def _unassigned(self, name: str) -> Value | None:
        """An attribute that a branch leaves alone keeps an unknown value; a variable has none."""
        return self.add(Opaque(self.place.statement, self.place, [])) if "." in name else None

    def _loop(self, node: cst.For | cst.While) -> None:
        body = Variables(self.variables, loop=self.place)
        whole = self.lower(node.iter) if isinstance(node, cst.For) else None
        with self.inside(self.place.region, body):
            head = whole or self.lower(cst.ensure_type(node, cst.While).test)
            self.place = self.place.within(Region("loop", head, self.place.region))
            if isinstance(node, cst.For):
                self.assign(node.target, self.add(Element(node.target, self.place, head, None)))
            self.block(node.body.body)
        body.close_loop()
        self._merge([(variables, None) for variables in (body, *body.early_exits, Variables(self.variables))])
        if node.orelse:
            self._merge([self._arm(node.orelse.body.body, self.place.region), (Variables(self.variables), None)])

    def _with(self, node: cst.With) -> bool:
        with self.inside(self.place.region):
            for item in node.items:
                manager = self.lower(item.item)
                if item.asname:
                    self.assign(item.asname.name, self.add(Opaque(item.asname.name, self.place, [manager])))
                self.place = self.place.within(Region("with", manager, self.place.region))
            return self.block(node.body.body)

    def _try(self, node: cst.Try | cst.TryStar) -> bool:
        region = self.place.region
        arms = [self._arm([*node.body.body, *(node.orelse.body.body if node.orelse else ())], region)]
        exits = set(self.scope.exits)
        arms += [self._arm(handler.body.body, region) for handler in node.handlers]
        self.scope.exits = exits  # A handler has no region of its own.
        goes_on = self._merge(arms)
        return (self.block(node.finalbody.body.body) if node.finalbody else True) and goes_on

    def _import(self, node: cst.Import | cst.ImportFrom) -> None:
        prefix = ""
        if isinstance(node, cst.ImportFrom):
            prefix = "." * len(node.relative) + (f"{get_full_name_for_node(node.module)}." if node.module else "")
        if isinstance(node.names, cst.ImportStar):
            self.bind(
                "*",
                self.add(Imported(node, self.place, prefix[:-1] if prefix.strip(".") else prefix, self.scope.module)),
            )
            return
        for alias in node.names:
            imported = self.add(Imported(alias, self.place, prefix + alias.evaluated_name, self.scope.module))
            name = alias.evaluated_alias or alias.evaluated_name
            if "." in name:
                name = name.partition(".")[0]
                imported = self.add(Imported(alias, self.place, name, self.scope.module))
            self.bind(name, imported)
