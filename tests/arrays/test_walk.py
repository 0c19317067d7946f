"""Every listed function, held to NumPy on floats, to differences, and to its compiled self."""

import functools
import operator
import re

import numpy as np
import pytest
from numpy.testing.overrides import get_overridable_numpy_array_functions

import micrograd_bp as mg
from micrograd_bp.arrays import functions, ufuncs
from micrograd_bp.arrays.scientific import calls
from micrograd_bp.arrays.whole import array
from micrograd_bp.compiler.compiled import Arguments
from micrograd_bp.compiler.ir.interpreter import interpret
from numpy_calls import COMPILING, EAGER_ONLY, SCIENTIFIC

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
inf, nan = np.inf, np.nan
ORDINARY = np.array([0.3, 0.8, 0.55, 0.21, 0.93, 0.47, 0.66, 0.12, 0.71])
AWKWARD = [
    [0.5] * 9,
    [0.0] * 9,
    [0.8, 0.2, 0.8, 0, 0.8, 0.2, 0.2, 0.2, 0.8],
    [nan, 0.8, 0.5, 0.2, nan, 0.4, 0.6, 0.1, 0.7],
    [0.3, nan, 0.5, nan, nan, nan, 0.6, 0.1, nan],
    [inf, -inf, 0.5, inf, -inf, 0.4, 0.6, 0.1, 0.7],
]
NOT_NUMBERS = {"array2string", "array_repr", "array_str", "can_cast", "result_type"}
LISTED = [*functions.AS_THEY_ARE, *functions.FLAT, *functions.CREATING, *functions.OURS]
LISTED += functions.ON_ANY_ARRAY
SCIPYS = [name for part in calls.FUNCTIONS.values() for name in part]
NOT_IN_NUMPY_2_0 = r"unstack|cumulative_|matvec|vecmat|sorted="


def spelt_out(call):
    """The ufunc tables do not say how many operands each takes, or whose it is."""
    name = re.fullmatch(r"np\.(\w+)\(x\)", call)
    if not name or name[1] not in ufuncs.NUMBERS | ufuncs.CONDITIONS:
        return [call]
    operands = ["x", "y", "1"][: getattr(getattr(np, name[1]), "nin", 3)]
    if re.match("bitwise|invert", name[1]):
        operands = [f"{each} > 0.4" for each in operands]
    on_scalars = [re.sub(r"\b[xy]\b", r"\g<0>[0]", each) for each in operands]
    return [f"np.{name[1]}({', '.join(each)})" for each in (operands, on_scalars)]


def cases(texts):
    is_old = not hasattr(np, "matvec")
    texts = [call for call in texts if not (is_old and re.search(NOT_IN_NUMPY_2_0, call))]
    return [each for call in texts for each in spelt_out(call)]


def numbers_in(result):
    if isinstance(result, list | tuple):
        return [x for part in result for x in numbers_in(part)]
    return list(result.ravel()) if isinstance(result, np.ndarray) else [result]


def as_function(call, on_masks=False):
    """Of nine numbers. It returns all that the call gives or writes, each with its type's mark."""
    source = "lambda x, y, M, C, s, c: (" + call + ", M)"
    body = eval(source, {"np": np})

    def function(z):
        M = z.reshape(3, 3) > 0.4 if on_masks else z.reshape(3, 3) * 1.0
        results = body(M[0], M[1], M, np.stack([M, M.T]), M[0, 0], np.array([0.5, 0.2, 0.9]))
        numbers = [x for x in numbers_in(results) if x is not None]
        return tuple((x + x if on_masks else x) * 1.0 for x in numbers)  # True + True is True

    return function


def eagerly(f, point):
    seen = []
    slopes = mg.jacobian(lambda z: seen.append(f(z)) or seen[0])(point)
    return [getattr(x, "data", x) if isinstance(x, mg.Value) else x for x in seen[0]], slopes


same = functools.partial(np.testing.assert_allclose, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("call", cases(COMPILING + EAGER_ONLY))
def test_values_and_gradients(call):
    f = as_function(call)
    compiled = mg.jit(lambda z: (f(z), mg.jacobian(f)(z)))
    steps = 1e-6 * np.eye(9)
    differences = [np.subtract(f(ORDINARY + h), f(ORDINARY - h)) / 2e-6 for h in steps]
    is_real = np.isfinite(f(ORDINARY))
    slopes = np.array(eagerly(f, ORDINARY)[1])
    same(slopes[is_real], np.transpose(differences)[is_real], rtol=1e-6, atol=1e-7)
    for point in map(np.array, [ORDINARY, *AWKWARD]):
        if re.search("linspace|gradient.*cumsum", call) and np.isinf(point).any():
            continue  # NumPy's versions and formulas differ on it
        try:
            expected = np.array(f(point))
        except (ValueError, ZeroDivisionError):
            continue
        try:
            values, slopes = eagerly(f, point)
        except TypeError:
            assert "emath" in call and point is not ORDINARY  # it has turned complex
            continue
        same(values, expected)
        if call in EAGER_ONLY:
            continue
        for ours, eager in zip(compiled(point), (values, slopes)):
            same(ours, eager)
    if call in EAGER_ONLY:
        with pytest.raises(mg.TraceError):
            compiled(ORDINARY)


@pytest.mark.parametrize("call", cases(COMPILING))
def test_traced_masks_are_numpys_booleans_or_refused(call):
    f = as_function(call, on_masks=True)
    try:
        expected = [f(point) for point in (ORDINARY, 1 - ORDINARY, ORDINARY + 1)]
    except (TypeError, ValueError, ZeroDivisionError):
        return
    try:
        actual = mg.vmap(f)(np.array([ORDINARY, 1 - ORDINARY, ORDINARY + 1]))
    except mg.TraceError:
        assert not re.match(r"np\.(sum|mean|where|stack|any|all|add|dot|cumsum|max)\(\w+\)", call)
    else:
        same(np.transpose(actual), expected)


@pytest.mark.parametrize("on_masks", [False, True])
@pytest.mark.parametrize("call", cases(COMPILING))
def test_arrays_that_are_kept_whole_give_the_same(call, on_masks, monkeypatch):
    """The interpreter runs the traces, which spares the time of a thousand compilations."""
    f = as_function(call, on_masks)
    weights = np.sin(np.arange(1, 200))

    def both(z):
        return (*f(z), mg.grad(lambda z: sum(map(operator.mul, f(z), weights)) + 0 * z[0])(z))

    def traced():
        arguments = Arguments([ORDINARY], {}, [])
        return mg.jit(both).trace(arguments, arguments.nests, False)[0].body.program

    try:
        small = traced()
    except (TypeError, ValueError, ZeroDivisionError):
        assert on_masks
        return
    monkeypatch.setattr(array, "LARGE", 3)
    large = traced()
    for point in map(np.array, [ORDINARY, *AWKWARD[: 5 if "optimize" in call else None]]):
        if "nanarg" in call and np.isnan(point[3:6]).all():
            continue  # both raise
        same(np.hstack(interpret(large, [point])), np.hstack(interpret(small, [point])))


def test_the_walk_covers_the_lists():
    text = " ".join(COMPILING + EAGER_ONLY + SCIENTIFIC)
    missing = {name for name in [*LISTED, *ufuncs.PRODUCTS, *SCIPYS] if f".{name}(" not in text}
    assert missing == NOT_NUMBERS
    assert [keyword for keyword in functions.KEYWORDS if f"{keyword}=" not in text] == []


def test_every_other_function_is_refused_in_our_words():
    names = {name.rpartition(".")[2] for name in LISTED}
    others = [f for f in get_overridable_numpy_array_functions() if f.__name__ not in names]
    assert np.linalg.qr in others
    for f in others:
        with pytest.raises(TypeError, match=r"(right on Values.*primitive|complex).*test_walk"):
            mg.grad(lambda x, f=f: x.__array_function__(f, (), (x,), {}))(ORDINARY)


def test_arrays_of_values_print():
    assert "Value(data=0.3" in repr(np.stack([mg.Value(0.3), mg.Value(1)]))
