"""Products of large traced arrays. NotImplemented leaves a call to the elements."""

import math
import operator
from functools import reduce
from typing import Any

import numpy as np

from micrograd_bp.arrays import layouts
from micrograd_bp.arrays.whole.array import around, lifted
from micrograd_bp.arrays.whole.loops import (
    flat,
    is_boolean,
    shape_of,
    tabulate,
)
from micrograd_bp.engine.blocks.product import Contraction, Matrix, Product
from micrograd_bp.engine.op import Scalar


def matmul(a: Any, b: Any) -> Any:
    shapes = shape_of(a), shape_of(b)
    if not all(shapes) or shapes[0][-1] != shapes[1][-min(2, len(shapes[1]))]:
        raise ValueError("cannot multiply matrices of shapes {} and {}".format(*shapes))
    x, y = lifted(a), lifted(b)
    x, y = x if x.ndim > 1 else x[None], y if y.ndim > 1 else y[:, None]
    (rows, depth), columns = x.shape[-2:], y.shape[-1]
    stacked = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    shape = stacked + shapes[0][-2:-1] + shapes[1][1:][-1:]
    if stacked or rows == columns == 1:
        operands = [x[..., :, None, :], np.swapaxes(y, -1, -2)[..., None, :, :]]
        every = (*stacked, rows, columns, depth)
        return around(tabulate(operator.mul, operands, every, [len(every) - 1]), shape)
    (left, first), (right, second) = _as_matrix(x), _as_matrix(y)
    detail = Contraction(rows, depth, columns, first, second, Matrix(columns, 1), rows * columns)
    return around(Product(detail)(left, right)[0], shape)


def _as_matrix(x: Any) -> tuple[Scalar, Matrix]:
    if not x.is_dense and x.T.is_dense:
        return flat(x.T), Matrix(1, x.shape[0])
    return flat(x), Matrix(x.shape[1], 1)


def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    """One loop for each letter, where they are all spelt out and none is repeated in a term."""
    inputs, arrow, output = str(subscripts).replace(" ", "").partition("->")
    terms = inputs.split(",")
    is_plain = all(term.isalpha() and len(set(term)) == len(term) for term in terms)
    once = (letter for letter in inputs.replace(",", "") if inputs.count(letter) == 1)
    output = output if arrow else "".join(sorted(once))
    if not is_plain or all(map(is_boolean, operands)):
        return NotImplemented
    np.einsum(subscripts, *(np.ones([1] * len(shape_of(x))) for x in operands))  # for its errors
    if len(output) > 1:
        layouts.doubt()
    letters = list(dict.fromkeys(output + "".join(terms)))
    spread = []
    for term, x in zip(terms, operands):
        ordered = np.transpose(lifted(x), np.argsort(list(map(letters.index, term))))
        spread.append(ordered[tuple(slice(None) if letter in term else None for letter in letters)])
    shape = np.broadcast_shapes(*(x.shape for x in spread))
    product = tabulate(
        lambda *xs: reduce(operator.mul, xs), spread, shape, range(len(output), len(shape))
    )
    return around(product, shape[: len(output)])


def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    if (len(shape_of(a)), len(shape_of(v))) != (1, 1) or is_boolean(a) or is_boolean(v):
        return NotImplemented
    long, short = sorted([lifted(a), lifted(v)], key=len, reverse=True)
    n = len(short)
    widths = {"full": (n - 1, n - 1), "same": (n // 2, (n - 1) // 2), "valid": (0, 0)}[mode]
    padded = lifted(np.pad(long, widths)), lifted(np.pad(np.ones(len(long), bool), widths))
    windows, is_real = (np.lib.stride_tricks.sliding_window_view(x, n) for x in padded)
    return np.sum(np.where(is_real, windows * short[::-1], 0.0), axis=1)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = lifted(a), lifted(b)
    ndim = np.tensordot(np.ones([1] * a.ndim), np.ones([1] * b.ndim), axes).ndim  # for its errors
    mine, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.ravel, axes)
    n = (a.ndim + b.ndim - ndim) // 2
    a, b = np.moveaxis(a, list(mine), range(-n, 0)), np.moveaxis(b, list(theirs), range(n))
    if a.shape[a.ndim - n :] != b.shape[:n]:
        raise ValueError("shape-mismatch for sum")
    depth = math.prod(b.shape[:n])
    product = a.reshape(-1, depth) @ b.reshape(depth, -1)
    shape = a.shape[: a.ndim - n] + b.shape[n:]
    return product.reshape(shape) if shape else product[0, 0]
