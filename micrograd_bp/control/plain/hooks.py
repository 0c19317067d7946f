"""`_mg`: all that rewritten code calls, and the function that rewrites what that code calls."""

import functools
import operator
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from micrograd_bp.arrays import ufuncs
from micrograd_bp.arrays.scientific import calls as scientific
from micrograd_bp.arrays.scientific.sparse import matmul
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
from micrograd_bp.control.plain.attempts import Attempt
from micrograd_bp.control.plain.flow import Flow
from micrograd_bp.control.plain.vectorize import vectorized
from micrograd_bp.control.rewrite.functions import Rewritten, rewritten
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


def callee(f: Any) -> Any:
    """What to call in place of f."""
    kind = type(f)
    if kind is np.ufunc:
        return scientific.with_arrays(f) if f.__name__ in ufuncs.SPECIAL else f
    if kind is Op or (call := scope.this_thread.call) is None:
        return f
    is_traced = scope.tracer() is not None if scope.tracers else False
    if found := (substitutes.TRACED if is_traced else substitutes.EAGER).get(id(f)):
        return found
    if kind is FunctionType:
        if frames.is_library(f.__globals__.get("__name__"), call.home):
            return scientific.substitute(f) or f
        made = _for_a_trace(f) if is_traced else rewritten(f, False)
        return made.of(f, _CELL) if made else f
    if kind is MethodType:
        inner = callee(f.__func__)
        return (
            (scientific.substitute(f) or f)
            if inner is f.__func__
            else MethodType(inner, f.__self__)
        )
    if id(f) in _GIVEN_A_FUNCTION:
        return lambda first, *args, **options: f(callee(first), *args, **options)
    if kind is BuiltinFunctionType:
        return _built_in(f)
    if kind is partial:
        return partial(callee(f.func), *f.args, **f.keywords)
    if kind is np.vectorize and callable(f.pyfunc):
        return partial(vectorized, f)
    if isinstance(f, type):
        return _constructor(f)
    method = next((vars(x)["__call__"] for x in kind.__mro__ if "__call__" in vars(x)), None)
    is_rewritten = type(method) is FunctionType and (inner := callee(method)) is not method
    return MethodType(inner, f) if is_rewritten else scientific.substitute(f) or f


def _for_a_trace(f: FunctionType) -> Rewritten | None:
    notes, code = journal.current(), f.__code__
    made = rewritten(f, not notes.is_shallow)
    place = f"{code.co_qualname} ({code.co_filename}, line {code.co_firstlineno})"
    notes.functions[place] = made and made.tree
    return made


def _built_in(f: Any) -> Any:
    owner, name = f.__self__, f.__name__
    if name == "fill" and type(owner) is np.ndarray:
        return partial(substitutes.filling, [owner])
    if name == "at" and type(owner) is np.ufunc:
        return substitutes.writing(f)
    if name in _WRITING:
        aliases.before_write(owner, keeps_size=name not in _RESIZING)
    return f


def _constructor(kind: Any) -> Any:
    if kind.__new__ is not object.__new__ or type(kind).__call__ is not type.__call__:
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
        matmul=matmul,
        Flow=Flow,
        Attempt=Attempt,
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
