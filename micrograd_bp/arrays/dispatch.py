"""Where NumPy hands over a call that involves Values, and where it is passed on or refused."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from micrograd_bp.arrays import (
    functions,
    labelled,
    layouts,
    ordering,
    statistics,
    ufuncs,
    value_array,
)
from micrograd_bp.arrays.conversion import holds_operands, plain, require_ordinary
from micrograd_bp.arrays.labelled import has_labels
from micrograd_bp.arrays.signatures import by_name, has_parameters, parameters_of, takes
from micrograd_bp.arrays.value_array import (
    MaskArray,
    ValueArray,
    each,
    is_condition,
    is_traced_mask,
    known_numbers,
    stand_in,
    throughout,
    wrap,
    wrap_mask,
)
from micrograd_bp.arrays.whole import functions as whole
from micrograd_bp.arrays.whole import loops
from micrograd_bp.arrays.whole.array import TracedArray
from micrograd_bp.engine import frames, handlers, scope
from micrograd_bp.engine.op import Listed, Operand
from micrograd_bp.engine.refusals import COMPLEX, refuse
from micrograd_bp.engine.value import Value

_MODULES = (
    "numpy",
    "numpy.linalg",
    "numpy.fft",
    "numpy.lib.stride_tricks",
    "numpy.polynomial.polynomial",
)
_EXACT = ("square", "power", "conjugate", "sqrt", "cbrt", "fabs")  # they keep 0 and 1 as they are
_NOT_ON_MASKS = ("trapezoid", "may_share_memory", "shares_memory")
_USUAL = frozenset([Value, ValueArray, np.ndarray, float, int, np.float64])


def array_ufunc(_: object, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    result = _ufunc(_, ufunc, method, *inputs, **options)
    return (
        _as_integers(result, getattr(ufunc, method), inputs, options) if scope.tracers else result
    )


def array_function(_: object, function: Any, types: object, args: Any, options: Any) -> Any:
    if function.__module__ == "numpy.linalg" and function.__name__ in functions.ON_ANY_ARRAY:
        return _on_any_array(functions.ON_ANY_ARRAY, function, args, options)  # ones are singular
    result = _function(_, function, types, args, options)
    return _as_integers(result, function, args, options) if scope.tracers else result


def _on_any_array(table: dict[str, Any], function: Any, args: Any, options: Any) -> Any:
    ours, (args, options) = table[function.__name__], by_name(function, args, options)
    for keyword in options.keys() - parameters_of(ours).keys():
        refuse(
            f"{_title(function)} cannot take {keyword}= on Values: get the same effect without it"
        )
    result = ours(*args, **options)
    for x in result if isinstance(result, tuple) else [result]:
        layouts.note([x])  # NumPy's would be row-major
    return result


def _title(function: Any) -> str:
    return f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1)


def _refuse_unknown(function: Any) -> NoReturn:
    if function.__module__ == "numpy.fft" or function.__name__ in ("eig", "eigvals", "roots"):
        hint = ": for a symmetric matrix, use eigh" * function.__name__.startswith("eig")
        refuse(f"{_title(function)} {COMPLEX}{hint}")
    refuse(
        f"{_title(function)} is not known to be right on Values: write it with arithmetic and the "
        "NumPy functions that are, or define it with mg.primitive"
    )


def _as_integers(result: Any, numpys: Any, args: Any, options: dict[str, Any]) -> Any:
    """Where NumPy would give integers for a traced array of them. A write to those is cut off."""
    is_new = _is_ours(result) and not loops.is_of_integers(result) and "out" not in options
    if not is_new or not any(type(x) is TracedArray and x.is_whole for x in _given(args, options)):
        return result
    with np.errstate(all="ignore"):
        model = numpys(
            *throughout(_integer_stand_in, args), **throughout(_integer_stand_in, options)
        )
    return loops.as_whole(result) if model.dtype.kind == "i" else result


def _integer_stand_in(x: Any) -> Any:
    return 1 if isinstance(x, Operand) and loops.is_of_integers(x) else stand_in(x)


def _ufunc(_: object, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    name = ufunc.__name__
    handlers.require_quiet_numpy()
    if name == "sqrt" and _is_in_numpys_norm():
        return statistics.root(inputs[0])
    is_usual = _USUAL.issuperset(map(type, inputs)) and not scope.tracers  # no labels or masks
    if is_usual and method == "__call__" and not options and name in ufuncs.NUMBERS:
        return ufuncs.of_numbers(ufunc, inputs)
    given = _given(inputs, options)
    if any(map(_outranks_values, given)):
        return NotImplemented
    if any(isinstance(x, Listed) for x in given):
        return getattr(ufunc, method)(*throughout(_unlisted, inputs), **options)
    if any(map(has_labels, given)):
        return labelled.apply_ufunc(ufunc, method, inputs, options)
    layouts.note(() if ufunc.signature else given)
    if (
        scope.tracers
        and scope.tracer()
        and whole.are_wanted(given, ufunc.signature is None, name == "matmul")
    ):
        result = whole.apply_ufunc(ufunc, method, inputs, options)
        if result is not NotImplemented:
            return result
    if any(type(x) is TracedArray for x in given):
        (out,) = options.get("out", [None])
        inputs = throughout(_opened if method == "at" else _elements, inputs)
        if type(out) is TracedArray and not out.is_boolean and len(options) == 1:
            out[...] = getattr(ufunc, method)(*inputs)
            return out
        result = _ufunc(_, ufunc, method, *inputs, **throughout(_opened, options))
        return out if type(out) is TracedArray else result
    if name.startswith(("bitwise", "invert")) and not all(map(_is_boolean, inputs)):
        refuse("&, |, ^ and ~ work on conditions only, since arguments are floats: write k != 0")
    if "out" in options:
        (options["out"],) = options["out"]
    compute = partial(ufuncs.apply, ufunc, method, out=options.get("out"))
    if options.keys() == {"out"} and not any(map(_is_ours, _given(inputs, {}))):
        compute = getattr(ufunc, method)  # only `out` is ours
    return _typed(name, getattr(ufunc, method), compute, inputs, options, given)


def _function(_: object, function: Any, types: object, args: Any, options: Any) -> Any:
    name, given = function.__name__, _given(args, options)
    if any(map(_outranks_values, given)):
        return NotImplemented
    if any(isinstance(x, Listed) for x in given):
        return function(*throughout(_unlisted, args), **throughout(_unlisted, options))
    if any(map(has_labels, given)):
        return labelled.apply_function(function, args, options)
    if function.__module__ not in _MODULES:
        module = function.__module__.removeprefix("numpy.")
        name = f"{'emath' if 'scimath' in module else module}.{name}"
    layouts.note(() if whole.is_about_layout(name) or name == "dot" else given)
    if name in functions.ON_ANY_ARRAY:
        return _on_any_array(functions.ON_ANY_ARRAY, function, args, options)
    if name in ordering.POSITIONS and scope.tracer() and all(np.size(x) for x in given):
        return _on_any_array(ordering.POSITIONS, function, args, options)
    is_traced = any(type(x) is TracedArray for x in given)
    is_whole = scope.tracers and scope.tracer() and whole.are_wanted_for(name, given)
    if "." not in name and (is_whole or (is_traced and whole.is_about_layout(name))):
        result = whole.apply_function(function, *by_name(function, args, options), has_parameters)
        if result is not NotImplemented:
            return result
    if is_traced:
        has_out = "out" in by_name(function, args, options)[1]
        small = _elements if whole.only_reads(name) and not has_out else _opened
        return _function(_, function, types, *throughout(small, (args, options)))
    if name in functions.CREATING:
        return _create(function, args, options)
    if name in functions.FLAT or not (name in functions.OURS or name in functions.AS_THEY_ARE):
        if name not in functions.FLAT and any(holds_operands(plain(x)) for x in given):
            _refuse_unknown(function)
        return function(*throughout(_known, args), **throughout(_known, options))
    args, options = by_name(function, args, options)
    is_subtle = name in _NOT_ON_MASKS or (name == "diff" and options.get("n", 1) > 1)
    if (is_subtle or "initial" in options) and is_traced_mask(args[0]):
        refuse(f"np.{name} cannot take a traced mask here: take .astype(float) of the mask")
    return _typed(name, function, partial(_call, name, function), args, options, given)


def elementwise(op: Callable[..., Any], *operands: Any) -> Any:
    """One of our ops on arrays."""
    for leader in filter(_outranks_values, operands):
        return leader.apply(op, operands)
    if scope.tracers and scope.tracer() and whole.are_wanted(operands):
        layouts.note([x for x in operands if isinstance(x, np.ndarray)])
        is_traced = any(
            isinstance(x, Operand | TracedArray) or holds_operands(plain(x)) for x in operands
        )
        if is_traced and not any(map(has_labels, operands)):
            return loops.elementwise(op, operands)
    return value_array.elementwise(op, *map(_elements, operands))


def _elements(x: Any) -> Any:
    return x.elements() if type(x) is TracedArray else x


def _unlisted(x: Any) -> Any:
    return x.unlisted() if isinstance(x, Listed) else x


def _opened(x: Any) -> Any:
    return x.opened() if type(x) is TracedArray else x


def _is_in_numpys_norm() -> bool:
    """On a list of Values, this square root is all that we see of `norm` or `std`."""
    caller = sys._getframe(3)
    return caller.f_code.co_name in ("norm", "_std") and frames.package_running(caller) == "numpy"


def _given(args: Sequence[Any], options: dict[str, Any]) -> list[Any]:
    """The arrays and Values of a call, wherever they are in its lists."""
    found, todo = [], [*args, *options.values()]
    for x in todo:
        if type(x) is ValueArray or isinstance(x, (Operand, Listed)) or has_labels(x):
            found.append(x)
        elif isinstance(x, (list, tuple)):
            todo += x
        elif type(x) is not float and type(x) is not int:
            require_ordinary(x)
            found += [x] * isinstance(x, np.ndarray)
    return found


def _outranks_values(x: object) -> bool:
    return isinstance(x, Operand) and x.rank > Value.rank


def _is_boolean(x: Any) -> bool:
    return is_condition(x) or is_traced_mask(x) or plain(x).dtype == bool


def _is_ours(x: object) -> bool:
    return isinstance(x, Operand) or (isinstance(x, np.ndarray) and x.dtype == object)


def _known(x: Any) -> Any:
    return known_numbers(x)[()] if _is_ours(x) else x


def _call(name: str, function: Any, *args: Any, **options: Any) -> Any:
    ours = functions.OURS.get(name)
    for keyword in options:
        if not takes(name, keyword):
            refuse(f"np.{name} cannot take {keyword}= on Values: get the same effect without it")
    if name == "reshape":  # NumPy's would swallow the method's refusal
        layouts.spelt_out(options.get("order"), args[0])
    # NumPy's code expects of a number what it expects of an array without axes.
    args = tuple(
        each(ValueArray.element, a).view(ValueArray) if isinstance(a, Operand) else a for a in args
    )
    result = (ours or function._implementation)(*args, **options)
    if name in ("ravel", "reshape") and type(result) is ValueArray and result.ndim:
        return result  # this very array may be under watch
    arrays = [plain(a) for a in args if type(a) is ValueArray]

    def finished(x: Any) -> Any:
        if not _is_ours(x) or (scope.tracers and is_traced_mask(x)):
            return x
        is_view = plain(x).ndim and any(np.may_share_memory(array, plain(x)) for array in arrays)
        return x.view(ValueArray) if is_view else wrap(x)

    return throughout(finished, result)


def _typed(
    name: str, numpys: Any, compute: Any, args: Any, options: dict[str, Any], given: list[Any]
) -> Any:
    """Compute in floats, and give the result the type and the place that NumPy would."""
    has_masks = scope.tracers and any(map(is_traced_mask, given))
    if has_masks:
        with np.errstate(all="ignore"):
            model = numpys(*throughout(stand_in, args), **throughout(stand_in, options))
        if model is None and isinstance(args[0], MaskArray):
            refuse(f"np.{name} cannot write into a traced mask: use np.where")
    out, dtype = options.pop("out", None), options.pop("dtype", None)
    if dtype is not None and any(_is_ours(x) and not is_traced_mask(x) for x in given):
        is_logical = name in ufuncs.CONDITIONS or name in ("any", "all")
        if np.dtype(dtype) not in (object, float, bool if is_logical else float):
            refuse(f"np.{name} of Values cannot change their type: they are all float64")
    if has_masks:
        args = throughout(_counted, args)
        options = {k: x if k == "where" else throughout(_counted, x) for k, x in options.items()}
    result = compute(*args, **options)
    if has_masks and model is not None:
        result = _cast(name, result, model)
    if out is None:
        return result
    if out.dtype != object and holds_operands(plain(result)):
        refuse(
            f"np.{name} cannot write Values into an array of {out.dtype}: "
            "write `a = a + b` for `a += b`, or make `a` with np.zeros(n, like=x)"
        )
    out[...] = result
    return out


def _counted(x: Any) -> Any:
    return wrap(x) if is_traced_mask(x) else x


def _cast(name: str, result: Any, model: Any) -> Any:
    """Conditions were computed as 0 and 1. Where NumPy gives booleans, nonzero is true."""
    if isinstance(model, list | tuple):
        return type(model)(_cast(name, *pair) for pair in zip(result, model))
    dtype = getattr(model, "dtype", None)
    if dtype is not None and dtype.kind != "b" and dtype.itemsize < 8 and name not in _EXACT:
        refuse(f"np.{name} of a traced mask would give {dtype}: take .astype(float) of the mask")
    return wrap_mask(result) if dtype == np.bool_ else result


def _create(function: Any, args: Any, options: Any) -> Any:
    """NumPy makes the array from stand-ins; then it gets the Values, if any were given."""
    name = function.__name__
    args, options = by_name(function, args, options)
    if options.get("dtype") is not None and np.dtype(options["dtype"]) == object:
        options["dtype"] = float
    model = function(*throughout(stand_in, args), **throughout(stand_in, options))
    content = args[1] if "full" in name else args[0] if "array" in name else None
    has_values = content is not None and holds_operands(plain(content))
    if name == "arange" and any(map(_is_ours, _given(args, options))):
        refuse("the length of np.arange cannot depend on Values: use np.linspace")
    if model.dtype == bool and (has_values or isinstance(args[0], MaskArray)):
        return wrap_mask(np.broadcast_to(plain(content), model.shape) if has_values else model)
    if model.dtype != float:
        return refuse(f"np.{name} cannot hold Values as {model.dtype}") if has_values else model
    array = each(ValueArray.element, model).view(ValueArray)
    if has_values:
        array[...] = content
    return array
