"""A `try` around a factorisation, as an `if` on whether that failed."""

import ast
import copy
from typing import Any

from micrograd_bp.control.rewrite import names
from micrograd_bp.control.rewrite.templates import expression, statements

_ATTEMPT = """
with _mg.Attempt(E):
    {}, _mg_failed = X, _mg.Attempt.has_failed()
"""
_UNLESS_FAILED = "if not _mg_failed:\n    REST"
_SAFE = {ast.Assign, ast.Return, ast.Expr, ast.Name, ast.Tuple, ast.Load, ast.Store}


class Attempts(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, (*names.SCOPES, ast.expr)) else super().visit(node)

    def visit_Try(self, node: ast.Try) -> Any:
        self.generic_visit(node)
        if not (node.handlers and _suits(handler := node.handlers[0], node)):
            return node
        node.body = _checked(node.body, handler.type, last := list[ast.stmt]())
        parts = {"HANDLER": copy.deepcopy(handler.body), "REST": last + node.orelse}
        node.orelse = statements("if _mg_failed:\n    HANDLER\nelse:\n    REST", node, **parts)
        return [*statements("_mg_failed = False", node), node]


def _suits(handler: ast.ExceptHandler, node: ast.Try) -> bool:
    """There will be no error object, to name or to raise again."""
    own = list(names.own_nodes(*handler.body))
    return (
        "LinAlgError" in ast.dump(handler.type or ast.Pass())
        and handler.name not in names.read(*handler.body)
        and not any(isinstance(x, ast.Raise) and x.exc is None for x in own)
        and not any(isinstance(x, ast.Try | ast.NamedExpr) for x in names.own_nodes(*node.body))
    )


def _checked(block: list[ast.stmt], errors: Any, last: list[ast.stmt] | None) -> list[ast.stmt]:
    """A statement takes effect only once its value is known not to have failed. At the end of the
    `try` that is put off to `last`, so that its variables are sure to be set there."""
    for k, node in enumerate(block):
        if isinstance(node, ast.If):
            node.body, node.orelse = (_checked(x, errors, None) for x in (node.body, node.orelse))
            rest = _checked(block[k + 1 :], errors, last)
            return block[: k + 1] + statements(_UNLESS_FAILED, node, REST=rest)
        value: Any = getattr(node, "value", None)
        if value and any(isinstance(x, ast.Call) for x in ast.walk(value)):
            name = f"_mg_value_{node.lineno}_{node.col_offset}"
            node.value = expression(name, node)  # type: ignore[attr-defined]
            rest = [node, *_checked(block[k + 1 :], errors, last)]
            if (
                last is not None
                and node is block[-1]
                and all(type(x) in _SAFE for x in ast.walk(node))
            ):
                last.append(rest.pop())
            parts = {"E": copy.deepcopy(errors), "X": value, "REST": rest}
            return block[:k] + statements(_ATTEMPT.format(name) + _UNLESS_FAILED, node, **parts)
    return block
