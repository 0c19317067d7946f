"""One arithmetic instruction of the IR as LLVM text, on a double or on a vector of them."""

from collections.abc import Sequence

from micrograd_bp.compiler.codegen import foreign, vector_math
from micrograd_bp.compiler.codegen.llvm import Module, literal, repeated, vector
from micrograd_bp.compiler.runtime import native
from micrograd_bp.engine import special

_ARITHMETIC = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "negative": "fneg",
}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "fma": "fmuladd", "copysign": "copysign"}
_INTRINSICS |= {name: name for name in ("floor", "ceil", "trunc", "rint")}
_COMPARISONS = {"less": "olt", "less_equal": "ole", "equal": "oeq", "not_equal": "une"}
_BITWISE = {"bit_and": "and", "bit_or": "or", "shift_up": "shl", "shift_down": "lshr"}
_INLINE_BELOW = 6000  # lines in the module; from there on, vector functions are calls
QUICK = {*_ARITHMETIC, *_INTRINSICS, *_COMPARISONS, "and", "or", "where"}
QUICK |= {"mark", "unmark", "is_nothing"}


def compute(
    ll: Module, op: str, operands: Sequence[str], width: int, active: str | None = None
) -> str:
    """No fast-math flags: each op rounds as Python's does. Other ops are the C library's."""
    kind = vector(width)
    if op in _ARITHMETIC:
        return ll.let(kind, f"{_ARITHMETIC[op]} {kind} {', '.join(operands)}")
    if op in _INTRINSICS:
        name = f"llvm.{_INTRINSICS[op]}." + ("f64" if width == 1 else f"v{width}f64")
        return ll.call(kind, name, *((kind, x) for x in operands))
    if op in _COMPARISONS:
        return as_number(ll, test(ll, _COMPARISONS[op], *operands, width=width), width)
    if op in ("and", "or"):
        a, b = (as_mask(ll, x, width) for x in operands)
        return as_number(ll, ll.logic(op, a, b, width), width)
    if op == "where":
        return ll.select(as_mask(ll, operands[0], width), operands[1], operands[2], width)
    if op == "mark":
        number = compute(ll, "add", [operands[0], literal(0, width)], width)
        if operands[1] == literal(0, width):
            return number
        return compute(ll, "where", [operands[1], literal(-0.0, width), number], width)
    if op == "unmark":
        return operands[0]
    if op == "is_nothing":
        bits = ll.cast("bitcast", operands[0], width, "double", "i64")
        return as_number(ll, ll.compare("eq", bits, repeated(-(2**63), width, "i64"), width), width)
    if op in _BITWISE:
        integers = vector(width, "i64")
        a, b, *_ = (
            *(ll.cast("bitcast", x, width, "double", "i64") for x in operands),
            repeated(52, width, "i64"),
        )
        result = ll.let(integers, f"{_BITWISE[op]} {integers} {a}, {b}")
        return ll.cast("bitcast", result, width, "i64", "double")
    if op == "scale":  # x·2ᵏ, which AVX-512 has an instruction for
        if width != 8 or not native.has_avx512():
            return _evaluate(ll, op, operands, width)[0]
        arguments = *((kind, x) for x in operands), (kind, "poison"), ("i8", -1), ("i32", 4)
        return ll.call(kind, "llvm.x86.avx512.mask.scalef.pd.512", *arguments)
    if op in special.FIXED:  # idle lanes hold anything, and some numbers take long
        safe = [ll.select(active, x, literal(1, width), width) if active else x for x in operands]
        return foreign.special_function(ll, op, safe, width)
    if width == 1 or op not in vector_math.FUNCTIONS:
        return _lane_by_lane(ll, op, operands, width)
    (x,) = operands
    if active and len(vector_math.program(op).outputs) > 1:  # idle lanes hold anything
        x = ll.select(active, x, literal(1, width), width)
    if len(ll.kinds) < _INLINE_BELOW:
        return _vector_function(ll, op, x, width)
    if (name := f"vector.{op}.{width}") not in ll.defined:
        ll.defined.add(name)
        with ll.function(f"{kind} @{name}({kind} %x)") as function:
            function.end = f"ret {kind} {_vector_function(ll, op, '%x', width)}"
    return ll.call(kind, name, (kind, x))


def test(ll: Module, predicate: str, *operands: str, width: int) -> str:
    return ll.let(vector(width, "i1"), f"fcmp {predicate} {vector(width)} {', '.join(operands)}")


def as_number(ll: Module, mask: str, width: int) -> str:
    number = ll.select(mask, literal(1, width), literal(0, width), width)
    ll.masks[number] = mask
    return number


def as_mask(ll: Module, number: str, width: int) -> str:
    if number in ll.masks and ll.origins[number][0] is ll.current:
        return ll.masks[number]
    return test(ll, "une", number, literal(0, width), width=width)


def _evaluate(ll: Module, name: str, inputs: Sequence[str], width: int) -> list[str]:
    program, names = vector_math.program(name), list(inputs)
    for op, operands, detail in program.code[program.inputs :]:
        given = [names[i] for i in operands]
        names.append(compute(ll, op, given, width) if given else literal(float(detail), width))
    return [names[i] for i in program.outputs]


def _lane_by_lane(ll: Module, name: str, operands: Sequence[str], width: int) -> str:
    by_lane = zip(*(ll.split(x, width) for x in operands))
    return ll.join([ll.call("double", name, *(("double", x) for x in lane)) for lane in by_lane])


def _vector_function(ll: Module, op: str, x: str, width: int) -> str:
    fast, *out_of_range = _evaluate(ll, op, [x], width)
    if not out_of_range:
        return fast
    mask = as_mask(ll, out_of_range[0], width)
    with ll.when(ll.any(mask, width), [fast], is_rare=True) as mended:
        mended.append(ll.select(mask, _lane_by_lane(ll, op, [x], width), fast, width))
    return mended[0]
