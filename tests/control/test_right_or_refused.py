"""What compiled code cannot do as Python does is refused, and errors come when Python's would."""

import math
import traceback
from types import SimpleNamespace

import numpy as np
import pytest

import micrograd_bp as mg
from helpers import as_it_is, close, marked_line
from micrograd_bp.control.plain import lists
from python_programs import load

OUTSIDE = SimpleNamespace(log=[], buffer=np.zeros(3), calls=0)


def key_in_a_while(x):
    k, table = 0, {0: 1.0, 1: 2.0}
    while x > 1:  # here
        x, k = x / table[k % 2] - 1, k + 1
    return x


def too_long_to_unroll(x):
    for i in range(10**7):  # here
        x = x * {0: 0.5}.get(i, 1.0)
    return x


def appends_outside(x):
    if x > 0:  # here
        OUTSIDE.log.append(x)
    return x


def writes_outside(x):
    OUTSIDE.buffer[0] = x  # here
    return x


def counts_outside(x):
    if x > 0:
        OUTSIDE.calls += 1
    return x


def draws_in_a_branch(x):
    rng = np.random.default_rng(0)
    if x > 0:  # here
        x = x * rng.normal()
    return x + rng.normal()


def two_shapes(x):
    y = np.ones(2) * x if x > 0 else x
    return np.sum(y)  # here


def none_or_number(x):
    y = (x if x > 0 else None, 1)
    return 0 if y[0] is None else y[0]  # here


def one_of_two_lists(x):
    a, b = [1.0], [2.0]
    chosen = a if x > 0 else b
    chosen[0] = x
    return a[0] * 2  # here


def one_of_two_arrays(x):
    a, b = np.ones(200) * x, np.zeros(200)
    chosen = a if x > 0 else b
    a += 1
    return chosen.sum()  # here


def one_of_two_written_by_numpy(x):
    a, b = np.ones(3) * x, np.ones(3) * x * 2
    chosen = a if x > 0 else b  # here
    np.multiply(a, 2, out=a)
    return chosen.sum()


class Node:
    def __init__(self, weight):
        self.weight = weight


def one_of_two_objects(x):
    a, b = Node(1.0), Node(2.0)
    return x * ((a if x > 0 else b) == a)  # here


def member_of_one_of_two(x):
    a, b = Node([1.0]), Node([2.0])
    (a if x > 0 else b).weight[0] = x
    return a.weight[0] * 2  # here


def one_of_two_as_a_key(x):
    a, b = Node(1.0), Node(2.0)
    return x * {a: 5}.get(a if x > 0 else b, 1)  # here


def attribute_at_times(x):
    node = Node(1.0)
    if x > 0:
        node.extra = x
    return x * hasattr(node, "extra")  # here


def identity_of_a_number(x):
    best = math.inf if x > 0 else x
    return x * (best is math.inf)  # here


def either_kind_of_truth(x):
    y = max(np.float64(x), 1.0)
    return (y > 0) + (y > -1)  # here


def integers_or_floats(x):
    a = np.array([1, 2]) if x > 0 else np.array([1.0, 2.0])
    a[0] = 2.7  # here
    return a[0]


def order_of_keys(x):
    table = {}
    if x > 0:  # here
        table["a"], table["b"] = 1, 2
    else:
        table["b"], table["a"] = 1, 2
    return x * next(iter(table.values()))


def caught_under_a_condition(x):
    try:
        if x < 0:  # here
            raise ValueError("negative")
    except ValueError:
        return 0.0
    return x


def caught_index(x):
    try:
        return [1.0, 2.0][int(x)]  # here
    except IndexError:
        return 0.0


def caught_domain(x):
    try:
        return math.log(x)  # here
    except ValueError:
        return -1.0


def iterator_left_early(x):
    items = iter([1.0, 2.0, 3.0])
    for item in items:  # here
        x = x * item
        if x > 1:
            break
    return x


def recursion(x):
    return x if x < 1 else recursion(x / 2)  # here


def single_precision(x):
    a = np.zeros(2, np.float32)
    a[0] = x  # here
    return a.sum()


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (key_in_a_while, "`while x > 1:.*` cannot be unrolled.*stay a loop.*plain number"),
        (too_long_to_unroll, r"`for i in range\(10\*\*7\):.*too long.*stay a loop.*plain number"),
        (appends_outside, "outside the function"),
        (writes_outside, "outside the function"),
        (draws_in_a_branch, "draws from `rng`"),
        (two_shapes, r"an array of shape \(2,\) or a number"),
        (none_or_number, "a number or None"),
        (one_of_two_lists, "may or may not be one list"),
        (one_of_two_arrays, "may or may not be one list"),
        (one_of_two_written_by_numpy, "may or may not be one list"),
        (one_of_two_objects, "cannot be compared"),
        (member_of_one_of_two, "may or may not be one list"),
        (one_of_two_as_a_key, "cannot be compared"),
        (attribute_at_times, "`node.extra` is set on only some"),
        (identity_of_a_number, "one and the same"),
        (either_kind_of_truth, "may be either"),
        (integers_or_floats, "integers on one way"),
        (order_of_keys, "another order"),
        (caught_under_a_condition, "`try` could catch this ValueError"),
        (caught_index, "`try` could catch this IndexError"),
        (caught_domain, "`try` could catch this ValueError"),
        (iterator_left_early, "iterator"),
        (recursion, "write it as a loop"),
        (single_precision, "float32"),
        (counts_outside, "keeps a traced number in `OUTSIDE.calls`"),
    ],
)
def test_refused_with_the_cause_and_the_line(f, cause):
    buffer, line = OUTSIDE.buffer, "" if f is counts_outside else marked_line(f)
    with pytest.raises(mg.TraceError, match=f"{cause}.*{line}"):
        mg.jit(f)(2.0)
    assert (OUTSIDE.log, OUTSIDE.calls, OUTSIDE.buffer is buffer, buffer.any()) == ([], 0, True, 0)


def test_eagerly_a_try_around_math_is_honoured():
    assert [mg.value_and_grad(caught_domain)(x) for x in (-1.0, 1.0)] == [(-1, 0), (0, 1)]


def test_eagerly_an_object_from_outside_is_left_with_plain_numbers():
    def f(x, work):
        work.buffer[1] = x * x
        return work.buffer.sum()

    work = SimpleNamespace(buffer=np.ones(2))
    assert mg.grad(f)(3.0, work) == 6
    assert type(work.buffer) is np.ndarray and work.buffer.tolist() == [1, 9]
    held = work.buffer
    with pytest.raises(TypeError, match="outside the function"):
        mg.grad(f)(4.0, work)
    assert work.buffer is held and held.tolist() == [1, 9]


def test_without_source_the_refusal_names_the_three_functions():
    for f in (lambda x: x if x > 0 else 0, lambda x: sum(range(int(x)))):
        with pytest.raises(mg.TraceError) as refusal:
            mg.jit(as_it_is(f))(1.0)
        assert all(f"mg.{name}" in str(refusal.value) for name in ("scan", "while_loop", "cond"))


def test_a_library_is_not_rewritten():
    import colorsys

    with pytest.raises(mg.TraceError, match="in a library"):
        mg.jit(lambda x: colorsys.rgb_to_hsv(x, 0.5, 0.2)[0])(0.3)


@pytest.mark.parametrize("door", [mg.jit, lambda f: lambda x: mg.vmap(f)([4.0] * 9 + [x])[-1]])
def test_raise_comes_when_the_call_reaches_it(door):
    class Diverged(ArithmeticError):
        def __init__(self, x, code):
            super().__init__(f"too far: {x:.1f}")
            self.code = code

    def f(x):
        for _ in range(500):
            if x > 100:
                raise Diverged(x, code=7)  # here
            x = x * x / 4
        return x

    compiled = door(f)
    assert compiled(3.0) == 0
    with pytest.raises(Diverged, match=r"^too far: 1024\.0$") as caught:
        compiled(8.0)
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (caught.value.code, last.name) == (7, "f") and last.line.endswith("# here")
    assert compiled(4.0) == 4


def test_a_branch_that_raises_may_use_a_model():
    model = mg.nn.MLP(1, [3, 1], seed=0)

    def f(x):
        if x < 0:
            if model([x]) > 0:
                raise KeyError("positive")
            raise ValueError("negative")
        return x

    assert mg.jit(f, detach=True)(2.0) == 2
    with pytest.raises(KeyError, match="positive"):
        mg.jit(f, detach=True)(-1.0)


def test_assert_comes_when_the_call_reaches_it():
    f = load("def f(x):\n    assert x > 0, f'got {x}'\n    assert x < 9\n    return x * x\n")
    slope = mg.jit(mg.grad(f))
    assert slope(2.0) == 4
    for x, message in ((-1.5, r"^got -1\.5$"), (10.0, "^$")):
        with pytest.raises(AssertionError, match=message):
            slope(x)


def unbound(x):
    if x > 0:
        y = x
    return y


def out_of_range(x):
    return [1.0, 2.0, 3.0][int(x) - 2] if x > -9 else [][0]


def sometimes_none(x):
    if x > 0:
        return x


@pytest.mark.parametrize(
    ("f", "x", "error"),
    [
        (unbound, -1.0, UnboundLocalError),
        (out_of_range, 5.0, IndexError),
        (out_of_range, -2.0, IndexError),
        (out_of_range, -10.0, IndexError),
        (lambda x: sum(i for i in range(x)), 1.5, TypeError),
        (lambda x: int(x), math.nan, ValueError),
        (lambda x: max(y for y in (1, 2) if y < x), 0.0, ValueError),
        (sometimes_none, -1.0, mg.TraceError),
    ],
)
def test_errors_that_depend_on_the_numbers(f, x, error):
    compiled = mg.jit(f)
    assert compiled(2.0) == f(2)
    with pytest.raises(error):
        compiled(x)


def test_a_traceback_has_the_users_own_lines():
    def f(x):
        for _ in range(200):
            if x.shape:
                x = x + np.ones(3)  # here
        return x

    for transform in (mg.jit, mg.grad):
        with pytest.raises(ValueError, match="broadcast") as caught:
            transform(f)(np.ones(2))
        own = [
            x for x in traceback.extract_tb(caught.value.__traceback__) if x.filename == __file__
        ]
        assert own[-1].name == "f" and own[-1].line.endswith("# here")


def test_a_list_without_a_bound_keeps_its_last_items():
    def halves(n, position):
        xs = [1.0]
        while len(xs) < n:
            xs.append(xs[-1] + 0.5)
        return xs[position]

    compiled, n = mg.jit(halves), 3 * lists.MAX_KEPT
    assert (compiled(n, -1), compiled(lists.MAX_KEPT, 0)) == (halves(n, -1), 1)
    with pytest.raises(mg.TraceError, match="keeps only the last"):
        compiled(n, 0)


def test_an_integer_that_cannot_be_unrolled_stays_exact_or_raises():
    def factorial(n):
        product = 1
        for i in range(1, n + 1):
            product *= i
        return product

    assert mg.jit(factorial)(17) == math.factorial(17)
    with pytest.raises(OverflowError):
        mg.jit(factorial)(25)


def test_a_narrow_integer_raises_where_numpy_would_wrap_around():
    pixels = np.arange(200, dtype=np.uint8)
    assert mg.jit(lambda x: sum(x * (k + 50) for k in pixels))(1.0) == 29900
    with pytest.raises(OverflowError, match="uint8"):
        mg.jit(lambda x: sum(x * (k + k) for k in pixels))(1.0)


def test_an_untaken_branch_adds_no_nan():
    def f(x):
        total = 0
        for y in x:
            total += math.sqrt(y) if y > 0 else -y
            if y != 0:
                total += 1 / y
        return total

    close(mg.jit(mg.grad(f))(np.tile([4.0, 0.0, -1.0], 50)), [0.1875, -1, -2] * 50)


def test_rounding_is_pythons():
    xs = np.concatenate([np.arange(-2000, 2000) / 1000 + 0.0005, np.arange(-20, 20) / 8])
    for digits in (0, 1, 2, 3):
        ours = mg.vmap(lambda x, digits=digits: round(float(x), digits))(xs)
        assert ours.tolist() == [round(x, digits) for x in xs.tolist()]


def test_clearing_a_list_that_may_have_another_name_is_refused():
    def f(x):
        b, c = [x * k for k in range(150)], [x + k for k in range(150)]
        a = b if x > 0 else c
        a.clear()
        return len(b) * x + len(c)

    with pytest.raises(mg.TraceError, match="grows or shrinks"):
        mg.jit(f)(1.0)
