"""`np.vectorize` of a user's function, which in a trace is a loop."""

from typing import Any

import numpy as np

from micrograd_bp.arrays.any_array import has_ours, real
from micrograd_bp.arrays.labelled import unlabelled
from micrograd_bp.arrays.value_array import retyped, stand_in, throughout
from micrograd_bp.control.plain import forms
from micrograd_bp.engine import Op, scope
from micrograd_bp.engine.calls import callee
from micrograd_bp.engine.op import Operand, Scalar, Traced, as_number
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.value import data_of


def vectorized(f: Any, /, *args: Any, **options: Any) -> Any:
    operands, tracer = [*args, *options.values()], scope.tracer()
    if not has_ours(operands):  # the function may still close over Values
        again = np.vectorize(callee(f.pyfunc), f.otypes, None, f.excluded, f.cache, f.signature)
        return real(result) if has_ours(result := again(*args, **options)) else result
    if f.excluded or f.signature or any(np.dtype(kind) != float for kind in f.otypes or ()):
        refuse("np.vectorize on Values takes no excluded= or signature=, and otypes=[float] only")
    function, is_first = callee(f.pyfunc), not f.otypes

    kinds = [np.asarray(throughout(stand_in, unlabelled(x))).dtype.kind for x in operands]

    def one(*xs: Scalar) -> Scalar:
        nonlocal is_first
        numbers = list(map(_as_pythons, xs, kinds))
        result = function(*numbers[: len(args)], **dict(zip(options, numbers[len(args) :])))
        if is_first and not _is_float(result):
            refuse(
                "np.vectorize gives all results the type of the first, which may not be a float "
                "here: give it otypes=[float]"
            )
        is_first = False
        return retyped(result, is_numpy=True) if isinstance(result, Operand) else as_number(result)

    def work() -> Any:
        return Op.over_arrays(one, *map(real, operands))

    return tracer.unchanging(work, {"the function": f.pyfunc}) if tracer else work()


def _as_pythons(x: Scalar, kind: str) -> Scalar:
    if kind not in "iub":
        return retyped(x, is_numpy=False)
    if isinstance(x := data_of(x), Traced):
        return x.retyped(False, kind == "b", kind != "b")
    return bool(x) if kind == "b" else int(x)


def _is_float(x: Any) -> bool:
    if not scope.tracer():
        return isinstance(x, Operand | float | np.floating)
    form = forms.opened(x)
    return isinstance(form, forms.Number) and form.kind is float and not form.narrowest
