"""Which variables a piece of code sets, and which it may read before it sets them."""

import ast
from collections.abc import Iterator, Sequence

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def own_nodes(*roots: ast.AST) -> Iterator[ast.AST]:
    """Those of one scope. A function or class inside it is listed, but not entered."""
    todo = list(roots)
    for node in todo:
        yield node
        todo += [] if isinstance(node, SCOPES) else ast.iter_child_nodes(node)


def assigned(*roots: ast.AST) -> set[str]:
    nodes, names = list(own_nodes(*roots)), set()
    hidden = {y for x in nodes if isinstance(x, ast.comprehension) for y in ast.walk(x.target)}
    for node in nodes:
        if isinstance(node, ast.Name):
            names.add(None if isinstance(node.ctx, ast.Load) or node in hidden else node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        else:  # a def, a class, `except … as`, or a pattern
            names.add(getattr(node, "name", None) or getattr(node, "rest", None))
    return {name for name in names if type(name) is str}


def read(*roots: ast.AST) -> set[str]:
    """Deleting a variable or adding to it needs it too. Inner functions' own are left out."""
    names = set()
    for node in roots:
        inner = read(*ast.iter_child_nodes(node))
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            inner.add(node.id)
        elif isinstance(node, ast.AugAssign):
            inner |= assigned(node.target)
        elif isinstance(node, ast.FunctionDef | ast.Lambda):
            body = node.body if isinstance(node.body, list) else [node.body]
            own = (parameters(node) | assigned(*body)) - declared(ast.Nonlocal, *body)
            inner = (inner - own) | read(node.args, *getattr(node, "decorator_list", ()))
        elif generators := getattr(node, "generators", None):
            own = assigned(*(each.target for each in generators))
            inner = (inner - own) | read(generators[0].iter)
        names |= inner
    return names


def parameters(function: ast.FunctionDef | ast.Lambda) -> set[str]:
    return {x.arg for x in ast.iter_child_nodes(function.args) if isinstance(x, ast.arg)}


def declared(kind: type[ast.Global | ast.Nonlocal], *roots: ast.AST) -> set[str]:
    return {name for x in own_nodes(*roots) if isinstance(x, kind) for name in x.names}


def read_later(*roots: ast.AST) -> set[str]:
    """By inner functions and by generators that are kept, at a time that cannot be told."""
    nodes = list(own_nodes(*roots))
    given = {x for call in nodes if isinstance(call, ast.Call) for x in call.args}
    kept = [x for x in nodes if isinstance(x, ast.GeneratorExp) and x not in given]
    return read(*kept, *(x for x in nodes if isinstance(x, SCOPES)))


def is_test_for_none(node: ast.AST) -> bool:
    match node:
        case ast.Compare(ast.Name(), [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
            return True
    return False


def live_before(block: Sequence[ast.stmt], after: set[str]) -> set[str]:
    """For a block without `break`, `continue` or `return`."""
    live = set(after)
    for node in reversed(block):
        if isinstance(node, ast.If):
            live = read(node.test) | live_before(node.body, live) | live_before(node.orelse, live)
        elif isinstance(node, ast.For):
            live = read(node.iter) | live_at_head(node, live)
        elif isinstance(node, ast.While):
            live = live_at_head(node, live)
        elif isinstance(node, ast.Assign):
            live = (live - assigned(*node.targets)) | read(node)
        elif isinstance(node, ast.FunctionDef | ast.Import | ast.ImportFrom):
            live = (live - assigned(node)) | read(node)
        else:
            live |= read(node)
    return live


def live_at_head(loop: ast.For | ast.While, after: set[str]) -> set[str]:
    inside, after = live_before(loop.body, set()), after | live_before(loop.orelse, after)
    if isinstance(loop, ast.While):
        return after | inside | read(loop.test)
    return after | (inside - assigned(loop.target)) | read(loop.target)
