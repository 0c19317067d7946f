"""A function's syntax tree, if compiling its source still gives the function's own code."""

import __future__

import ast
import copy
import linecache
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import NamedTuple

from micrograd_bp.control.rewrite.names import own_nodes

_TAG = 10**7  # a line that no file has


class Source(NamedTuple):
    node: ast.FunctionDef | ast.Lambda
    module: list[ast.stmt]  # the compiler treats imported names in its own way
    class_name: str  # of the class around it, for private names
    properties: frozenset[str]  # those that its file defines


def source_of(function: FunctionType) -> Source | None:
    code = function.__code__
    for _ in range(2):
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        try:
            if found := _find(code, *_parsed(text)):
                return found
        except (SyntaxError, ValueError, RecursionError):
            pass
        linecache.checkcache(code.co_filename)  # the module may have been loaded anew
    return None


@lru_cache(8)
def _parsed(text: str) -> tuple[list[ast.stmt], list[ast.stmt], frozenset[str]]:
    with warnings.catch_warnings(action="ignore"):
        body = ast.parse(text).body
    imports = [x for x in own_nodes(*body) if isinstance(x, ast.Import | ast.ImportFrom)]
    imports = [x for x in imports if getattr(x, "module", "") != "__future__"]
    return body, list(imports), frozenset(re.findall(r"@property\s+def ((?!__)\w+)", text))


def compiled(body: list[ast.stmt], like: CodeType) -> list[CodeType]:
    """Every code object in these statements, the outer ones first."""
    flags = like.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        module = compile(ast.Module(body, []), like.co_filename, "exec", flags, dont_inherit=True)
    return list(_codes(module))


def _codes(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _codes(inner)


def _find(
    code: CodeType, body: list[ast.stmt], imports: list[ast.stmt], properties: frozenset[str]
) -> Source | None:
    for statement in body:
        if not _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
            continue
        for module in (imports, []):  # a notebook compiles each statement by itself
            codes = compiled([*module, statement], code)
            if code in codes and (found := _node(code, codes, statement, module)):
                classes = [x for x in ast.walk(statement) if isinstance(x, ast.ClassDef)]
                around = [x.name for x in classes if found in ast.walk(x)]
                return Source(found, module, "".join(around[-1:]), properties)
    return None


def _node(
    code: CodeType, codes: list[CodeType], statement: ast.stmt, module: list[ast.stmt]
) -> ast.FunctionDef | ast.Lambda | None:
    def candidates(tree: ast.AST) -> list[ast.FunctionDef | ast.Lambda]:
        return [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.FunctionDef | ast.Lambda)
            and (getattr(node, "name", "<lambda>"), _first_line(node))
            == (code.co_name, code.co_firstlineno)
        ]

    nodes = candidates(statement)
    if len(nodes) < 2:
        return next(iter(nodes), None)
    tagged = copy.deepcopy(statement)  # several lambdas on a line: give each a line of its own
    for k, node in enumerate(candidates(tagged)):
        node.lineno, node.end_lineno = _TAG + k, _TAG + k + 1
    twins = compiled([*module, tagged], code)
    is_paired = len(twins) == len(codes)
    return nodes[twins[codes.index(code)].co_firstlineno - _TAG] if is_paired else None


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
