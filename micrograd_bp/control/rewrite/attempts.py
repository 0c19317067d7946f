"""A `try` around a factorisation, as an `if` on whether that failed."""

import ast
import copy
from typing import Any

from micrograd_bp.control.rewrite import names
from micrograd_bp.control.rewrite.templates import expression, statements

_ATTEMPT = """
with _mg.Attempt(E):
    {}, _mg_failed = X, _mg.Attempt.has_failed()
if not _mg_failed:
    REST
"""


class Attempts(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, (*names.SCOPES, ast.expr)) else super().visit(node)

    def visit_Try(self, node: ast.Try) -> Any:
        self.generic_visit(node)
        if len(node.handlers) != 1 or not _suits(handler := node.handlers[0], node):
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
        and not any(isinstance(x, ast.Try) for x in names.own_nodes(*node.body))
    )


def _checked(block: list[ast.stmt], errors: Any, last: list[ast.stmt]) -> list[ast.stmt]:
    """A statement takes effect only once its value is known not to have failed. If that is the
    end of the block, it is put off to `last`, so that its variables are sure to be set there."""
    for k, node in enumerate(block):
        is_simple = isinstance(node, ast.Assign | ast.AugAssign | ast.Return | ast.Expr)
        value: Any = getattr(node, "value", None)
        if is_simple and value and any(isinstance(x, ast.Call) for x in ast.walk(value)):
            name = f"_mg_value_{node.lineno}_{k}"
            node.value = expression(name, node)  # type: ignore[attr-defined]
            if is_last := node is block[-1] and not isinstance(node, ast.AugAssign):
                last.append(node)
            rest = [] if is_last else [node, *_checked(block[k + 1 :], errors, last)]
            return block[:k] + statements(
                _ATTEMPT.format(name), node, E=copy.deepcopy(errors), X=value, REST=rest
            )
    return block
