"""Making the rewritten function. It shares its original's globals and closure, file and lines."""

import ast
import copy
import weakref
from types import CellType, CodeType, FunctionType
from typing import NamedTuple

from micrograd_bp.control.rewrite import attempts, expressions, names, statements, templates
from micrograd_bp.control.rewrite.source import Source, compiled, source_of

_SEE_THE_FRAME = {"locals", "vars", "eval", "exec", "dir", "breakpoint", "_mg"}


class Rewritten(NamedTuple):
    code: CodeType
    cells: tuple[int, ...]  # the position of each in the original's closure; `_mg` comes after it
    tree: ast.FunctionDef

    def of(self, original: FunctionType, hooks: CellType) -> FunctionType:
        cells = *(original.__closure__ or ()), hooks
        closure = cells if len(cells) == 1 else tuple([cells[k] for k in self.cells])
        made = FunctionType(self.code, original.__globals__, None, original.__defaults__, closure)
        if self.code.co_kwonlyargcount:
            made.__kwdefaults__ = original.__kwdefaults__
        return made


# By the identity of the code, since equal code may come from another file. Eager, and then traced.
_known: tuple[dict[int, Rewritten | None], ...] = {}, {}


def rewritten(function: FunctionType, is_traced: bool) -> Rewritten | None:
    """None if there is no source to trust, or nothing to change."""
    code, known = function.__code__, _known[is_traced]
    if id(code) not in known:
        source = source_of(function) if _SEE_THE_FRAME.isdisjoint(code.co_names) else None
        try:
            known[id(code)] = source and _rewrite(source, code, is_traced)
        except RecursionError:  # a generated formula of thousands of terms
            known[id(code)] = None
        weakref.finalize(code, known.pop, id(code), None)
    return known[id(code)]


def _rewrite(source: Source, code: CodeType, is_traced: bool) -> Rewritten | None:
    node = copy.deepcopy(source.node)
    body = node.body
    if not isinstance(body, list):
        body = templates.statements("return X", body, X=body)
    if is_traced:
        body = attempts.Attempts().visit(ast.Module(body, [])).body
    outer = {kind: names.declared(kind, *body) for kind in (ast.Global, ast.Nonlocal)}
    own = (names.assigned(*body) | names.parameters(node)).difference(*outer.values())
    if is_traced:
        body = _for_a_trace(node, body, own, outer, source, code)
    else:
        body = expressions.Eager(source.properties).visit(ast.Module(body, [])).body
    if "_mg" not in names.read(*body):
        return None
    # Every variable is a cell, so that an array can be replaced wherever it is held.
    variables = "".join(f"{name}, " for name in sorted({*own, *code.co_freevars}))
    variables += "_mg_flow" * ("_mg_flow" in names.assigned(*body))
    lines = f"def _mg_function():\n    _mg_scope = lambda: ({variables})\n    BODY"
    tree: ast.FunctionDef
    (tree,) = templates.statements(lines, node, BODY=body)  # type: ignore[assignment]
    tree.args = node.args
    tree.args.defaults, tree.args.kw_defaults = [], [None] * len(tree.args.kwonlyargs)
    for argument in ast.iter_child_nodes(tree.args):
        argument.annotation = None  # type: ignore[attr-defined]
    free = *code.co_freevars, "_mg"
    around = templates.statements(f"def _mg_maker({', '.join(free)}):\n    F", node, F=[tree])
    if source.class_name:
        around = templates.statements(f"class {source.class_name}:\n    F", node, F=around)
    made = next(x for x in compiled([*source.module, *around], code) if x.co_name == tree.name)
    tree.name = code.co_name.strip("<>").replace("lambda", "_lambda")
    return Rewritten(_named(made, code), tuple(map(free.index, made.co_freevars)), tree)


def _for_a_trace(
    node: ast.FunctionDef | ast.Lambda,
    body: list[ast.stmt],
    own: set[str],
    outer: dict[type[ast.Global | ast.Nonlocal], set[str]],
    source: Source,
    code: CodeType,
) -> list[ast.stmt]:
    positional = [x.arg for x in (*node.args.posonlyargs, *node.args.args)]
    first = "".join(positional[:1]) * ("__class__" in code.co_freevars)
    if not statements.can_flow(body):
        return expressions.Traced(source.properties, set(), first).visit(ast.Module(body, [])).body  # type: ignore[no-any-return]
    body, variables = statements.lowered(body), own - names.parameters(node)
    statements.mark_dead(body, set(), names.read_later(*body).union(*outer.values()))
    deleted = names.assigned(*(x for x in names.own_nodes(*body) if isinstance(x, ast.Delete)))
    unsure = (names.live_before(body, set()) & variables) | deleted
    unsure |= names.read(*filter(names.is_test_for_none, names.own_nodes(*body))) & own
    tree = expressions.Traced(source.properties, unsure, first).visit(ast.Module(body, []))
    lines = [f"{kind.__name__.lower()} {', '.join(sorted(x))}" for kind, x in outer.items() if x]
    lines += [f"{name}: object" for name in sorted(variables)]
    lines += ["_mg_flow = _mg.Flow()", "BODY", "return _mg_flow.finish()"]
    blocks = statements.Blocks(outer[ast.Global]).visit(tree).body
    return templates.statements("\n".join(lines), node, BODY=blocks)


def _named(made: CodeType, like: CodeType) -> CodeType:
    """In a traceback, each block has the name of the user's function."""
    inner = [_named(x, like) if isinstance(x, CodeType) else x for x in made.co_consts]
    _, is_inside, rest = made.co_qualname.rpartition("_mg_function.<locals>.")
    own = [part for part in rest.split(".<locals>.") if is_inside and not part.startswith("_mg_")]
    name = like.co_name if made.co_name.startswith("_mg_") else made.co_name
    qualified = ".<locals>.".join([like.co_qualname, *own])
    return made.replace(co_consts=tuple(inner), co_name=name, co_qualname=qualified)
