"""`_mg`: all that rewritten code calls, and the function that rewrites what that code calls."""

import functools
import operator
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from micrograd_bp.control import journal
from micrograd_bp.control.plain import (
    aliases,
    branching,
    questions,
    reductions,
    rows,
    subscripts,
    substitutes,
)
from micrograd_bp.control.plain.flow import Flow
from micrograd_bp.control.rewrite.functions import rewritten
from micrograd_bp.engine import Op, frames, scope

_GIVEN_A_FUNCTION = {id(f) for f in (map, filter, functools.reduce, np.apply_along_axis)}
_RESIZING = {
    "append",
    "extend",
    "insert",
    "pop",
    "remove",
    "clear",
    "update",
    "setdefault",
    "popitem",
}
_WRITING = _RESIZING | {"sort", "reverse", "fill", "put"}
_LIBRARIES_OWN = frozenset([Op, np.ufunc])


def callee(f: Any) -> Any:
    """What to call in place of f."""
    kind = type(f)
    if kind in _LIBRARIES_OWN or (call := scope.this_thread.call) is None:
        return f
    is_traced = bool(scope.tracers and scope.tracer())
    if found := (substitutes.TRACED if is_traced else substitutes.EAGER).get(id(f)):
        return found
    if kind is FunctionType:
        return (
            f
            if frames.is_library(f.__globals__.get("__name__"), call.home)
            else _function(f, is_traced)
        )
    if kind is MethodType:
        inner = callee(f.__func__)
        return f if inner is f.__func__ else MethodType(inner, f.__self__)
    if id(f) in _GIVEN_A_FUNCTION:
        return lambda first, *args, **options: f(callee(first), *args, **options)
    if kind is BuiltinFunctionType:
        if type(f.__self__) is np.ndarray and f.__name__ == "fill":
            return partial(substitutes.filling, [f.__self__])
        if type(f.__self__) is np.ufunc and f.__name__ == "at":
            return substitutes.writing(f)
        if is_traced and f.__name__ in _WRITING:
            aliases.before_write(f.__self__, keeps_size=f.__name__ not in _RESIZING)
        return f
    if kind is partial:
        return partial(callee(f.func), *f.args, **f.keywords)
    if isinstance(f, type):
        return _constructor(f)
    method = next(
        (vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None
    )
    if type(method) is not FunctionType or (inner := callee(method)) is method:
        return f
    return MethodType(inner, f)


def _function(f: FunctionType, is_traced: bool) -> Any:
    if not is_traced:
        found = rewritten(f, False)
    else:
        notes, code = journal.current(), f.__code__
        found = rewritten(f, not notes.is_shallow)
        place = f"{code.co_qualname} ({code.co_filename}, line {code.co_firstlineno})"
        notes.functions[place] = found and found.tree
    return found.of(f, _CELL) if found else f


def _constructor(kind: Any) -> Any:
    if type(kind).__call__ is not type.__call__ or kind.__new__ is not object.__new__:
        return kind
    initialise, finish = callee(kind.__init__), getattr(kind, "__post_init__", None)
    has_finish = finish and kind.__dictoffset__ and callee(finish) is not finish
    if initialise is kind.__init__ and not has_finish:
        return kind

    def construct(*args: Any, **options: Any) -> Any:
        made = object.__new__(kind)
        if has_finish:  # a dataclass looks for it on the object
            vars(made)["__post_init__"] = MethodType(callee(finish), made)
        initialise(made, *args, **options)
        if has_finish:
            del vars(made)["__post_init__"]
        return made

    return construct


def attribute(x: Any, name: str) -> Any:
    """A property is a call too."""
    found = getattr(type(x), name, None)
    return callee(found.fget)(x) if type(found) is property and found.fget else getattr(x, name)


def header(f: Callable[..., Any]) -> Any:
    """For a call that gives what a `for` goes over."""
    return rows.HEADERS.get(id(f)) or callee(f)


class _Hooks(scope.Opaque):
    def __init__(self, **functions: Any) -> None:
        vars(self).update(functions)


def _named(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


_CELL = CellType(
    _Hooks(
        callee=callee,
        attribute=attribute,
        header=header,
        Flow=Flow,
        followed=rows.followed,
        formatted=substitutes.formatted,
        reported=frames.reported,
        **_named(operator, subscripts.OPERATORS),
        **_named(subscripts, "at changing updatable updating"),
        **_named(branching, "truth negated choose both either bound"),
        **_named(questions, "identical among subject"),
        **_named(reductions, "each listed reduced"),
    )
)
scope.Call.callee = callee
