"""One instruction of the IR as LLVM text, on a double or on a vector of them."""

from collections.abc import Callable, Sequence

from micrograd_bp.compiler import native, vector_math
from micrograd_bp.compiler.ir import Program
from micrograd_bp.compiler.llvm import Function, literal, vector

_ARITHMETIC = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "negative": "fneg",
}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "fma": "fmuladd", "copysign": "copysign"}
_COMPARISONS = {"less": "olt", "less_equal": "ole", "equal": "oeq", "not_equal": "une"}
_BITWISE = {"bit_and": "and", "bit_or": "or", "shift_up": "shl", "shift_down": "lshr"}
_INLINE_BELOW = 4000  # lines in the module; from there on, vector functions are calls


def compute(fn: Function, op: str, operands: Sequence[str], width: int) -> str:
    """No fast-math flags: each op rounds as Python's does. Other ops are the C library's."""
    kind = vector(width)
    if op in _ARITHMETIC:
        return fn.let(f"{_ARITHMETIC[op]} {kind} {', '.join(operands)}")
    if op in _INTRINSICS:
        name = f"llvm.{_INTRINSICS[op]}." + ("f64" if width == 1 else f"v{width}f64")
        return fn.call(kind, name, *((kind, x) for x in operands))
    if op in _COMPARISONS:
        return _condition(fn, f"fcmp {_COMPARISONS[op]} {kind} {', '.join(operands)}", width)
    if op in ("and", "or"):
        masks = ", ".join(_mask(fn, x, width) for x in operands)
        return _condition(fn, f"{op} {vector(width, 'i1')} {masks}", width)
    if op == "where":
        return _select(fn, _mask(fn, operands[0], width), operands[1], operands[2], width)
    if op in _BITWISE:
        integers = vector(width, "i64")
        bits = [fn.let(f"bitcast {kind} {x} to {integers}") for x in operands]
        result = fn.let(f"{_BITWISE[op]} {integers} {', '.join([*bits, 'splat (i64 52)'][:2])}")
        return fn.let(f"bitcast {integers} {result} to {kind}")
    if op == "scale":  # x·2ᵏ, which AVX-512 has an instruction for
        if width != 8 or not native.has_avx512():
            return evaluate(fn, vector_math.program(op), lambda _, i: operands[i], width)[0]
        rest = (kind, "poison"), ("i8", -1), ("i32", 4)
        return fn.call(
            kind, "llvm.x86.avx512.mask.scalef.pd.512", *((kind, x) for x in operands), *rest
        )
    if width == 1 or op not in vector_math.FUNCTIONS:
        return _lane_by_lane(fn, op, operands, width)
    if len(fn.module.functions) < 8 and len(fn.lines) < _INLINE_BELOW:
        return _vector_function(fn, op, operands[0], width)
    if (name := f"vector.{op}") not in fn.module.functions:
        callee = Function(fn.module, name, {"x": kind}, kind)
        callee.result = _vector_function(callee, op, "%x", width)
    return fn.call(kind, name, (kind, operands[0]))


def evaluate(
    fn: Function, program: Program, load: Callable[[str, int], str], width: int
) -> list[str]:
    """A small program, in registers."""
    names: list[str] = []
    for op, operands, detail in program.code:
        if op in ("const", "load"):
            names.append(literal(float(detail), width) if op == "const" else load(*detail))
        else:
            names.append(compute(fn, op, [names[i] for i in operands], width))
    return [names[i] for i in program.outputs]


def _condition(fn: Function, expression: str, width: int) -> str:
    mask = fn.let(expression)
    number = _select(fn, mask, literal(1, width), literal(0, width), width)
    fn.masks[number] = mask
    return number


def _mask(fn: Function, number: str, width: int) -> str:
    return fn.masks.get(number) or fn.let(f"fcmp une {vector(width)} {number}, zeroinitializer")


def _select(fn: Function, mask: str, a: str, b: str, width: int) -> str:
    return fn.let(f"select {vector(width, 'i1')} {mask}, {vector(width)} {a}, {vector(width)} {b}")


def _lane_by_lane(fn: Function, name: str, operands: Sequence[str], width: int) -> str:
    by_lane = zip(*(fn.split(x, width) for x in operands))
    return fn.join([fn.call("double", name, *(("double", x) for x in lane)) for lane in by_lane])


def _vector_function(fn: Function, op: str, x: str, width: int) -> str:
    fast, *out_of_range = evaluate(fn, vector_math.program(op), lambda *_: x, width)
    if not out_of_range:
        return fast
    mask, before = _mask(fn, out_of_range[0], width), fn.block
    with fn.when(fn.call("i1", f"llvm.vector.reduce.or.v{width}i1", (vector(width, "i1"), mask))):
        mended = _select(fn, mask, _lane_by_lane(fn, op, [x], width), fast, width)
        inside = fn.block
    return fn.let(f"phi {vector(width)} [{fast}, %{before}], [{mended}, %{inside}]")
