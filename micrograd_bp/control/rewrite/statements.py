"""`if`, `while` and `for` as inner functions and calls of `_mg_flow`, a `plain.flow.Flow`."""

import ast
from collections.abc import Iterator
from typing import Any

from micrograd_bp.control.rewrite import names
from micrograd_bp.control.rewrite.templates import expression, placed, statements

_EXITS = {ast.Break: "_mg_flow.leave('broke')", ast.Continue: "_mg_flow.leave('continued')"}
_LOOPS = (ast.For, ast.While)
_GOES_ON = "goes on"  # as the test of an `if`


def can_flow(body: list[ast.stmt]) -> bool:
    """A generator must stay one frame, and a `finally` runs even on the way out."""
    nodes = list(names.own_nodes(*body))
    finals = names.own_nodes(*(x for node in nodes for x in getattr(node, "finalbody", ())))
    return (
        any(isinstance(x, (ast.If, ast.Assert, *_LOOPS)) for x in nodes)
        and not any(isinstance(x, ast.Yield | ast.YieldFrom) for x in nodes)
        and not any(isinstance(x, (ast.Return, *_EXITS, *_LOOPS)) for x in finals)
    )


def _blocks(node: ast.AST) -> Iterator[tuple[Any, str]]:
    """Each list of statements right inside a statement, as its owner and field."""
    if not isinstance(node, names.SCOPES):
        for owner in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            yield from ((owner, k) for k in ("body", "orelse", "finalbody") if hasattr(owner, k))


def _may_leave(node: ast.stmt, kinds: tuple[type, ...] = (ast.Return, *_EXITS)) -> bool:
    return isinstance(node, kinds) or any(
        _may_leave(x, (ast.Return,) if isinstance(node, _LOOPS) and field == "body" else kinds)
        for owner, field in _blocks(node)
        for x in getattr(owner, field)
    )


def _must_leave(block: list[ast.stmt]) -> bool:
    return bool(block) and isinstance(block[-1], (ast.Return, *_EXITS))


def _guarded(block: list[ast.stmt]) -> list[ast.stmt]:
    return statements(f"if {_GOES_ON!r}:\n    REST", block[0], REST=block) if block else []


def lowered(block: list[ast.stmt]) -> list[ast.stmt]:
    """An exit becomes a call, and what follows it runs only if the flow goes on."""
    done: list[ast.stmt] = []
    for k, node in enumerate(block):
        rest, may_leave = block[k + 1 :], _may_leave(node)
        if isinstance(node, ast.If) and (_must_leave(node.body) or _must_leave(node.orelse)):
            (node.orelse if _must_leave(node.body) else node.body).extend(rest)
            rest = []
        if (
            type(node) is ast.Try
            and all(_must_leave(x.body) for x in node.handlers)
            and not node.finalbody
        ):
            node.orelse, rest = node.orelse + rest, []
            may_leave = True
        for owner, field in _blocks(node):
            setattr(owner, field, lowered(getattr(owner, field)))
        if isinstance(node, ast.Try) and may_leave:
            node.orelse = _guarded(node.orelse)
            for handler in node.handlers:  # the error may have come on the way out
                handler.body[:0] = statements("_mg_flow.resume()", handler)
        done += _simple(node)
        if may_leave:
            return done + _guarded(lowered(rest))
    return done


def _simple(node: ast.stmt) -> list[ast.stmt]:
    match node:
        case ast.Return(value):
            return statements("_mg_flow.give(X)", node, X=value or expression("None", node))
        case ast.Break() | ast.Continue():
            return statements(_EXITS[type(node)], node)
        case ast.Assert(test, message) if __debug__:
            text = "if C:\n    pass\nelse:\n    raise AssertionError(X)"
            return statements(text, node, C=test, X=[message] if message else [])
        case ast.AnnAssign(target, _, value) if value:  # a nonlocal cannot have an annotation
            return [placed(ast.Assign([target], value), node)]
        case ast.AnnAssign() | ast.Global() | ast.Nonlocal():
            return [placed(ast.Pass(), node)]
    return [node]


def mark_dead(block: list[ast.stmt], after: set[str], always: set[str]) -> None:
    """Give each `if` and loop the variables that it sets, but that nothing reads afterwards."""
    for node in reversed(block):
        inside, kept = after, always
        if isinstance(node, _LOOPS):
            inside = names.live_at_head(node, after)
        elif not isinstance(node, ast.If):  # an error may come at any point
            kept = always | after | names.read(node)
        node.dead = tuple(sorted(names.assigned(node) - inside - always))  # type: ignore[attr-defined]
        for owner, field in _blocks(node):
            mark_dead(getattr(owner, field), inside, kept)
        after = names.live_before([node], after)


class Blocks(ast.NodeTransformer):
    def __init__(self, global_names: set[str]) -> None:
        self.global_names = global_names

    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, (*names.SCOPES, ast.expr)) else super().visit(node)

    def function(self, header: str, block: list[ast.stmt], at: ast.stmt) -> list[ast.stmt]:
        own = names.assigned(*block) - {"_mg_item"}
        kinds = {"nonlocal": own - self.global_names, "global": own & self.global_names}
        lines = [f"    {kind} {', '.join(sorted(x))}\n" for kind, x in kinds.items() if x]
        body = self.generic_visit(ast.Module(block, [])).body  # type: ignore[attr-defined]
        return statements(f"def {header}:\n{''.join(lines)}    BODY", at, BODY=body)

    def visit_If(self, node: Any) -> list[ast.stmt]:
        if getattr(node.test, "value", None) == _GOES_ON:
            call = statements(f"_mg_flow.go_on(_mg_rest, {node.dead})", node)
            return self.function("_mg_rest()", node.body, node) + call
        text = f"_mg_flow.when(C, _mg_then, {'_mg_else' if node.orelse else None}, {node.dead})"
        return [
            *self.function("_mg_then()", node.body, node),
            *(self.function("_mg_else()", node.orelse, node) if node.orelse else []),
            *statements(text, node, C=node.test),
        ]

    def visit_While(self, node: Any) -> list[ast.stmt]:
        test = self.function("_mg_test()", statements("return C", node, C=node.test), node)
        call = expression(f"_mg_flow.repeat(_mg_test, _mg_body, {node.dead})", node)
        return [*test, *self.function("_mg_body()", node.body, node), *self.ending(call, node)]

    def visit_For(self, node: Any) -> list[ast.stmt]:
        first = placed(ast.Assign([node.target], expression("_mg_item", node)), node)
        body = [first, *statements("del _mg_item", node), *node.body]  # it may hold an array
        call = expression(f"_mg_flow.go_over(X, _mg_body, {node.dead})", node, X=node.iter)
        return self.function("_mg_body(_mg_item)", body, node) + self.ending(call, node)

    def ending(self, call: ast.expr, loop: Any) -> list[ast.stmt]:
        """The call says whether the loop ran to its end."""
        if not loop.orelse:
            return statements("X", loop, X=call)
        text = f"_mg_flow.when(C, _mg_else, None, {loop.dead})"
        return self.function("_mg_else()", loop.orelse, loop) + statements(text, loop, C=call)
