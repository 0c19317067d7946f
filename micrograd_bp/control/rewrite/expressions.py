"""Calls, stores and conditions as calls of `_mg`, which is `plain.hooks`."""

import ast
from typing import Any

from micrograd_bp.control.rewrite import names
from micrograd_bp.control.rewrite.templates import expression, placed, statements

_IN_PLACE = {ast.Add: "iadd", ast.Sub: "isub", ast.Mult: "imul", ast.Div: "itruediv"}
_IN_PLACE |= {ast.Pow: "ipow", ast.Mod: "imod", ast.FloorDiv: "ifloordiv", ast.MatMult: "imatmul"}
_IN_PLACE |= {ast.BitAnd: "iand", ast.BitOr: "ior", ast.BitXor: "ixor"}
_COMPARING = {ast.Is: "_mg.identical(X)", ast.IsNot: "_mg.negated(_mg.identical(X))"}
_COMPARING |= {ast.In: "_mg.among(X)", ast.NotIn: "_mg.negated(_mg.among(X))"}
_REDUCING = {"sum", "min", "max", "any", "all"}
_NUMBERS = {"float", "int", "bool", "float64", "floating", "Real", "Number"}
_HEADERS = {"zip", "enumerate", "reversed", "count", "arange", "product", "combinations"}
_REPORTERS = {"print", "debug", "info", "warning", "warn", "error", "write", "set_description"}
_BINDING = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)  # they cannot move into a lambda


class Eager(ast.NodeTransformer):
    """All that Values need: stand-ins for some functions, and arrays that can take them."""

    def __init__(self, properties: frozenset[str]) -> None:
        self.properties = properties

    def visit(self, node: ast.AST) -> Any:
        """An inner function is rewritten when it is called."""
        return node if isinstance(node, (*names.SCOPES, ast.pattern)) else super().visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        node.func = expression("_mg.callee(F)", node.func, F=node.func)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        is_product = isinstance(node.op, ast.MatMult)
        return (
            expression("_mg.matmul(X, Y)", node, X=node.left, Y=node.right) if is_product else node
        )

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        self.generic_visit(node)
        if node.attr in self.properties and isinstance(node.ctx, ast.Load):
            return expression(f"_mg.attribute(X, {node.attr!r})", node, X=node.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        return self.through("at", node) if type(node.ctx) is ast.Store else self.generic_visit(node)

    def through(self, hook: str, node: ast.Subscript | ast.Attribute) -> Any:
        """`a[i][j]` is `hook(a, i)[j]`, so that a row need not be made."""
        owner, path = node.value, list[ast.expr]()
        if isinstance(node, ast.Subscript):
            node.slice = self.visit(node.slice)
            while isinstance(owner, ast.Subscript) and not _has(
                owner.slice, ast.Slice, ast.Starred
            ):
                path.insert(0, self.visit(owner.slice))
                owner = owner.value
        node.value = expression(f"_mg.{hook}(X)", node, X=[self.visit(owner), *path])
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        target, node.value = node.target, self.visit(node.value)
        if not isinstance(target, ast.Name):
            node.target = self.through("updating", target)
        elif name := _IN_PLACE.get(type(node.op)):
            text, old = (
                f"{target.id} = _mg.{name}(_mg.updatable(X), Y)",
                expression(target.id, node),
            )
            return statements(text, node, X=self.visit(old), Y=node.value)
        return node

    def visit_For(self, node: ast.For) -> Any:
        updated = {getattr(x.target, "id", "") for x in ast.walk(node) if type(x) is ast.AugAssign}
        stores = [
            x for x in ast.walk(node) if type(x) is ast.Subscript and type(x.ctx) is ast.Store
        ]
        items, node.iter = node.iter, ast.Constant(None)
        self.generic_visit(node)
        if stores or updated & names.assigned(node.target):  # it may fill the array it goes over
            node.iter = expression("_mg.followed(X)", items, X=self.header(items))
        else:
            node.iter = self.visit(items)
        return node

    def header(self, node: ast.expr) -> Any:
        if not (isinstance(node, ast.Call) and _last_name(node.func) in _HEADERS):
            return self.visit(node)
        is_of_items = getattr(node.func, "id", "") in ("zip", "enumerate", "reversed")
        node.args = list(map(self.header if is_of_items else self.visit, node.args))
        node.keywords = list(map(self.visit, node.keywords))
        node.func = expression("_mg.header(F)", node.func, F=self.visit(node.func))
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        patterns = [x for case in node.cases for x in ast.walk(case.pattern)]
        classes = {_last_name(x.cls) for x in patterns if isinstance(x, ast.MatchClass)}
        has_truths = any(type(x) is ast.MatchSingleton and x.value is not None for x in patterns)
        if has_truths or (classes & _NUMBERS and "Value" not in classes):
            node.subject = expression("_mg.subject(X)", node.subject, X=node.subject)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> Any:
        kinds, node.type = node.type, None  # `handlers` reads them from the bytecode
        self.generic_visit(node)
        node.type = kinds
        return node


class Traced(Eager):
    """Also all that may meet a traced index or condition. `unsure` may be unbound when read."""

    def __init__(self, properties: frozenset[str], unsure: set[str], first: str) -> None:
        super().__init__(properties)
        self.unsure, self.first = unsure, first

    def visit_Name(self, node: ast.Name) -> Any:
        is_unsure = node.id in self.unsure and isinstance(node.ctx, ast.Load)
        return expression("_mg.bound(X)", node, X=node) if is_unsure else node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        return self.through("at", node)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        is_read = isinstance(node.ctx, ast.Load)
        return super().visit_Attribute(node) if is_read else self.through("changing", node)

    def visit_Call(self, node: ast.Call) -> Any:
        name = getattr(node.func, "id", "")
        if getattr(getattr(node.func, "value", 0), "id", "") == "_mg_flow":
            return self.generic_visit(node)
        if name == "super" and self.first and not node.args:
            return expression(f"super(__class__, {self.first})", node)
        is_lazy = node.args and type(node.args[0]) is ast.GeneratorExp
        if name in _REDUCING and is_lazy and (producer := self.producer(node.args[0])):
            node.args = [self.visit(node.func), producer, *map(self.visit, node.args[1:])]
            node.func = expression("_mg.reduced", node.func)
            node.keywords = list(map(self.visit, node.keywords))
            return node
        return super().visit_Call(node)

    def visit_ListComp(self, node: ast.ListComp) -> Any:
        producer = self.producer(node)
        return (
            expression("_mg.listed(P)", node, P=producer) if producer else self.generic_visit(node)
        )

    def producer(self, node: ast.expr) -> Any:
        """A function that hands each item of a comprehension to the function that it is given."""
        if not isinstance(node, ast.ListComp | ast.GeneratorExp) or _has(node, *_BINDING):
            return None
        if names.read_later(node.elt, *node.generators) & names.assigned(
            *(each.target for each in node.generators)
        ):
            return None
        work = expression("_mg_put(X)", node.elt, X=self.visit(node.elt))
        for each in reversed(node.generators):
            for test in map(self.test, reversed(each.ifs)):
                work = expression("_mg.choose(C, lambda: X, lambda: None)", test, C=test, X=work)
            items = self.header(each.iter)
            step = expression("[X for _ in (_mg_item,)]", node, X=work)
            step.generators[0].target = each.target
            work = expression(
                "_mg.each(_mg_put, X, lambda _mg_item: STEP)", node, X=items, STEP=step
            )
        return expression("lambda _mg_put: X", node, X=work)

    def test(self, node: ast.expr) -> Any:
        """An expression of which only the truth counts."""
        if isinstance(node, ast.BoolOp):
            return self.chain(type(node.op), list(map(self.test, node.values)), node)
        return expression("_mg.truth(X)", node, X=self.visit(node))

    def chain(self, op: type[ast.boolop], values: list[ast.expr], at: ast.expr) -> Any:
        first, *rest = values
        if not rest or any(_has(x, *_BINDING) for x in rest):
            return placed(ast.BoolOp(op(), values), at) if rest else first
        text = f"_mg.{'both' if op is ast.And else 'either'}(X, lambda: Y)"
        return expression(text, first, X=first, Y=self.chain(op, rest, at))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        return self.chain(type(node.op), list(map(self.visit, node.values)), node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return expression("_mg.negated(X)", node, X=self.test(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if _has(node.body, *_BINDING) or _has(node.orelse, *_BINDING):
            return self.generic_visit(node)
        parts = {
            "C": self.test(node.test),
            "X": self.visit(node.body),
            "Y": self.visit(node.orelse),
        }
        return expression("_mg.choose(C, lambda: X, lambda: Y)", node, **parts)

    def visit_Compare(self, node: ast.Compare) -> Any:
        if type(node.left) is ast.Name and names.is_test_for_none(node):  # it may be unsure of that
            return _comparison(node)
        self.generic_visit(node)
        if len(node.ops) == 1 or _has(node, *_BINDING):
            return _comparison(node)
        held = [expression(f"_mg_{k}", node) for k in range(len(node.ops) + 1)]
        work = None
        for k in reversed(range(len(node.ops))):  # each operand is worked out once, if at all
            test = _comparison(placed(ast.Compare(held[k], [node.ops[k]], [held[k + 1]]), node))
            test = expression("_mg.both(X, lambda: Y)", node, X=test, Y=work) if work else test
            work = expression(f"(lambda _mg_{k + 1}: X)(Y)", node, X=test, Y=node.comparators[k])
        return expression("(lambda _mg_0: X)(Y)", node, X=work, Y=node.left)

    def visit_If(self, node: ast.If | ast.While) -> Any:
        test, node.test = node.test, ast.Constant(None)
        self.generic_visit(node)
        node.test = test if isinstance(test, ast.Constant) else self.test(test)
        return node

    visit_While = visit_If

    def visit_For(self, node: ast.For) -> Any:
        items, node.iter = node.iter, ast.Constant(None)
        self.generic_visit(node)
        node.iter = self.header(items)
        return node

    def visit_Expr(self, node: ast.Expr) -> Any:
        is_report = _last_name(getattr(node.value, "func", None)) in _REPORTERS
        node.value = (self.report if is_report else self.visit)(node.value)
        return node

    def visit_Raise(self, node: ast.Raise) -> Any:
        node.exc, node.cause = (x and self.report(x) for x in (node.exc, node.cause))
        return node

    def report(self, node: ast.expr) -> Any:
        if _has(node, *_BINDING):
            return self.visit(node)
        return expression("_mg.reported(lambda: X)", node, X=self.visit(node))

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        if isinstance(node.op, ast.Mod) and type(getattr(node.left, "value", 0)) is str:
            return expression("_mg.formatted(X, Y)", node, X=node.left, Y=self.visit(node.right))
        return super().visit_BinOp(node)


def _comparison(node: ast.Compare) -> Any:
    kind, operands = type(node.ops[0]), [node.left, *node.comparators]
    is_asked = len(operands) == 2 and kind in _COMPARING
    return expression(_COMPARING[kind], node, X=operands) if is_asked else node


def _last_name(node: Any) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _has(node: ast.AST, *kinds: type) -> bool:
    return any(isinstance(x, kinds) for x in ast.walk(node))
