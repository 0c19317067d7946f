"""Writing syntax as text with holes."""

import ast
from typing import Any


class _Filler(ast.NodeTransformer):
    def __init__(self, parts: dict[str, Any]) -> None:
        self.parts = parts

    def visit_Name(self, node: ast.Name) -> Any:
        return self.parts.get(node.id, node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        block = self.parts.get(getattr(node.value, "id", ""))
        return (
            (block or placed(ast.Pass(), node)) if type(block) is list else self.generic_visit(node)
        )


def statements(text: str, at: ast.AST, **parts: Any) -> list[ast.stmt]:
    """A name in capitals is a hole for a node or a list of them. New nodes are on `at`'s line."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        placed(node, at)
    return _Filler(parts).visit(tree).body  # type: ignore[no-any-return]


def expression(text: str, at: ast.AST, **parts: Any) -> Any:
    return statements(f"_ = {text}", at, **parts)[0].value  # type: ignore[attr-defined]


def placed(node: Any, at: Any) -> Any:
    """A call of several lines would count as being on its last."""
    node.lineno = node.end_lineno = at.lineno
    node.col_offset = at.col_offset
    node.end_col_offset = at.end_col_offset if at.end_lineno == at.lineno else at.col_offset
    return node
