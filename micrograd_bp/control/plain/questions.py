"""`is`, `in`, `isinstance` and their kin. Each gets the answer of plain numbers, or is refused."""

import numbers
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from micrograd_bp.arrays.whole.array import TracedArray
from micrograd_bp.control.plain import aliases
from micrograd_bp.control.plain.branching import negated, truth
from micrograd_bp.control.plain.forms import Maybe, OneOf, Unsure
from micrograd_bp.control.plain.holders import Lost, contents, is_record, keyed, original, root_of
from micrograd_bp.control.plain.lists import TracedList
from micrograd_bp.control.plain.watches import records
from micrograd_bp.engine import Value, scope
from micrograd_bp.engine.op import EITHER, Operand, Scalar, Traced, is_nan
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.value import CONSTANT, PARAMETER, data_of

_STAND_FOR: dict[type, type] = {TracedList: list, TracedArray: np.ndarray}
_SAME = "compiled code cannot know whether these two are one and the same: compare with =="


def _form_of(x: Any) -> Any:
    """If it is a number or a tuple that a branch, a loop or a traced index has made anew."""
    return records().made.get(id(x), (None, None))[1] if scope.tracer() else None


def identical(a: Any, b: Any) -> Scalar:
    if a is b or not scope.tracer():
        return a is b
    for x, y in ((a, b), (b, a)):
        if type(x) is Unsure and y is None is x.nothing:
            return negated(x.is_bound)
        if type(x) is OneOf and not isinstance(y, Lost):
            return x.is_any(lambda option, y=y: option is y)  # type: ignore[misc]
        if isinstance(x, Lost):
            x.refuse()
        if isinstance(x, Traced) and x.is_condition and type(y) is bool and x._is_numpy != EITHER:
            return not x._is_numpy and (x if y else negated(x))
        if y is None and type(_form_of(x)) is Maybe:
            refuse("a list that is traced cannot say whether an item is None")
        is_alike = type(x) is type(y) or all(
            isinstance(z, numbers.Number | np.bool_) for z in (x, y)
        )
        if is_alike and (_form_of(x) or (aliases.twins_of(x) and aliases.twins_of(y))):
            refuse(_SAME)
    if any(twin.thing is root_of(b) for twin in aliases.twins_of(a)):
        refuse(_SAME)
    return False


def among(x: Any, items: Any) -> Scalar:
    is_traced = scope.tracer() and (isinstance(data_of(x), Traced) or type(x) is OneOf)
    if (
        not is_traced
        or type(items) not in (tuple, list, set, frozenset, range)
        or len(items) > 1000
    ):
        return x in items
    return reduce(or_, [identical(x, y) if is_nan(y) else truth(x == y) for y in items], False)


def address(x: Any) -> int:
    if isinstance(x, Lost) or _form_of(x) or (scope.tracer() and aliases.twins_of(x)):
        refuse(_SAME)
    return id(x)


def has_attribute(x: Any, name: str) -> bool:
    if (has := hasattr(x, name)) and isinstance(found := getattr(x, name), Lost):
        found.refuse()
    return has


def subject(x: Any) -> Any:
    """Of a `match` that has True, False or a type of number among its patterns."""
    todo, seen = [x], set()
    for part in todo:
        if isinstance(part, Operand) and _kinds(part):
            refuse("`match` cannot see the type or the truth of this number: use `if`")
        if id(part) not in seen and (isinstance(part, tuple | list | dict) or is_record(part)):
            seen.add(id(part))
            todo += part if isinstance(part, tuple) else keyed(contents(part)).values()
    return x


def _is_plain(value: Value) -> bool:
    """Whether it would be a float, if the function had been given floats."""
    if (call := scope.this_thread.call) is None:
        return False
    began, known = call.outermost.began, call.outermost.are_floats
    todo, seen = [value], {id(value): value}
    for node in todo:
        is_float, _ = known.get(id(node), (None, None))
        is_own = is_float is False or node._born < began or node._rule is PARAMETER
        if is_own and node._rule is not CONSTANT:
            return False
        new = {} if is_float else {id(x): x for x in node._operands if id(x) not in seen}
        seen |= new
        todo += new.values()
    known.update({key: (True, node) for key, node in seen.items()})
    return True


def _kinds(x: Any) -> list[type]:
    """The types that something of ours may stand for."""
    if type(x) is OneOf:
        return list(map(type, x.options))
    if isinstance(x, Lost):
        x.refuse()
    if isinstance(x, Traced):
        kind = bool if x.is_condition else int if x.is_whole else float
    elif isinstance(x, Value) and _is_plain(x):
        kind = float
    else:
        return [_STAND_FOR[type(x)]] if type(x) in _STAND_FOR else []
    narrowest = getattr(_form_of(x), "narrowest", None)
    return [np.dtype(kind).type if x._is_numpy else kind, *filter(None, [narrowest])]


def _only(answers: set[Any]) -> Any:
    if len(answers) > 1:
        refuse("the type of this is not the same on every way, or for every item")
    return answers.pop()


def is_instance(x: Any, kinds: Any) -> bool:
    if isinstance(x, kinds) and not isinstance(x, Lost):
        return True
    is_ours = isinstance(x, Operand) or type(x) in _STAND_FOR
    if not is_ours or (
        isinstance(x, Value) and not issubclass(np.float64, kinds) and not _form_of(x)
    ):
        return False
    return bool(_only({issubclass(kind, kinds) for kind in _kinds(x)} or {False}))


def type_of(x: Any, *more: Any, **options: Any) -> Any:
    return type(x, *more, **options) if more else _only(set(_kinds(x)) or {original(type(x))})


def value(*args: Any, **options: Any) -> Value:
    """What passes for a float may be made a Value, and stays one that has its gradient."""
    given = args[0] if args else None
    made = +given if isinstance(given, Value) and _is_plain(given) else Value(*args, **options)
    if call := scope.this_thread.call:
        call.outermost.are_floats[id(made)] = False, made
    return made
