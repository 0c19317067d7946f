"""Sparse matrices: products with arrays, and results whose entries are not yet plain numbers."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from micrograd_bp.arrays.any_array import has_ours, real
from micrograd_bp.arrays.conversion import as_floats
from micrograd_bp.arrays.whole.array import TracedArray, around, is_large
from micrograd_bp.arrays.whole.loops import as_whole, flat, is_boolean, is_of_integers, tabulate
from micrograd_bp.engine import dot, scope
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.blocks.linear import Place, Read
from micrograd_bp.engine.blocks.loops import Outcome, loop
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.special import from_scipy


@dataclass(frozen=True)
class Pattern(scope.Opaque):
    """Where the entries are, row by row. As bytes, two patterns compare."""

    shape: tuple[int, int]
    positions: bytes

    @classmethod
    def of(cls, shape: tuple[int, int], rows: Any, columns: Any) -> "Pattern":
        return cls(shape, np.array([rows, columns], np.int64).tobytes())

    @property
    def coordinates(self) -> Any:
        return np.frombuffer(self.positions, np.int64).reshape(2, -1)

    @cached_property
    def starts(self) -> Any:
        return self.coordinates[0].searchsorted(np.arange(self.shape[0] + 1))

    @cached_property
    def _model(self) -> Any:
        """Copying it spares SciPy's checks, which take longer than most kernels."""
        columns = self.coordinates[1].copy()
        model = from_scipy("sparse", "csr_array")((0.0 * columns, columns, self.starts), self.shape)
        model.indices, model.indptr = (x.astype(np.int32) for x in (model.indices, model.indptr))
        return model

    def filled(self, entries: Any) -> Any:
        if entries.ndim != 1:
            refuse("a sparse array cannot have rows of vmap or scan: take .toarray() of it")
        if entries.dtype == object:
            return Sparse(self, entries)
        made = object.__new__(type(self._model))
        vars(made).update(vars(self._model))
        made.data, made.indices, made.indptr = entries, made.indices.copy(), made.indptr.copy()
        return made


class Sparse:
    """In place of a `csr_array` of Values or traced numbers. It can be returned or multiplied."""

    __array_ufunc__, ndim = None, 2

    def __init__(self, pattern: Pattern, entries: Any) -> None:
        self.pattern, self.data, self.shape = pattern, entries, pattern.shape

    @classmethod
    def of(cls, matrix: Any) -> "Sparse":
        if type(matrix) is cls:
            return matrix
        if (entries := matrix.tocsr().tocoo()).ndim != 2:
            refuse("a sparse array must have two axes to meet Values")
        return cls(Pattern.of(entries.shape, entries.row, entries.col), as_floats(entries.data))

    @property
    def T(self) -> "Sparse":
        rows, columns = self.pattern.coordinates
        order = np.argsort(columns, kind="stable")
        return Sparse(Pattern.of(self.shape[::-1], columns[order], rows[order]), self.data[order])

    def toarray(self) -> Any:
        positions = np.full(self.shape, len(self.data))
        positions[tuple(self.pattern.coordinates)] = np.arange(len(self.data))
        return np.append(self.data, 0.0)[positions]

    def __matmul__(self, x: Any) -> Any:
        x, (rows, columns) = real(x), self.pattern.coordinates
        if np.ndim(x) not in (1, 2) or len(x) != self.shape[1]:
            raise ValueError(f"cannot multiply matrices of shapes {self.shape} and {np.shape(x)}")
        shape = self.shape[0], *x.shape[1:]
        if scope.tracer() and is_large(len(rows) * x[:1].size):
            return around(_in_a_loop(self.data, rows, columns, x, shape), shape)
        entries, starts = list(self.data), self.pattern.starts.tolist()
        lines, picks = np.reshape(x, (len(x), -1)).T.tolist(), columns.tolist()
        sums = [
            dot(entries[a:b], [line[k] for k in picks[a:b]])
            for a, b in pairwise(starts)
            for line in lines
        ]
        return real(np.fromiter(sums, object, len(sums)).reshape(shape))

    def __rmatmul__(self, x: Any) -> Any:
        return (self.T @ real(x).T).T

    dot = __matmul__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"a sparse array of Values has no .{name}: it has @, .T, .data and .toarray()")


def _in_a_loop(entries: Any, rows: Any, columns: Any, x: Any, shape: tuple[int, ...]) -> Scalar:
    node, width = flat(x), x[:1].size

    def add_one(_: Scalar, __: object, shares: Sequence[Scalar]) -> Outcome:
        entry, row, column = shares
        (line,) = Read(0, [width], width * (width > 1))(node, column)
        term = (
            tabulate(lambda y: entry * y, [TracedArray.of(line)], (width,))
            if width > 1
            else entry * line
        )
        return (), (), Place(0, [width], shape[0] * width)(term, row)

    total = loop(add_one, len(rows), xs=[(flat(a), NUMBER) for a in (entries, rows, columns)])[2][0]
    return tabulate(lambda y: y + 0.0, [TracedArray.of(total)], (shape[0] * width,))


def is_sparse(x: object) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(x))


def matmul(a: Any, b: Any) -> Any:
    """`a @ b`. SciPy's operator would not hand over."""
    if type(a) is np.ndarray is type(b):
        return a @ b
    if is_sparse(a) and has_ours(b):
        matrix, array, result = a, b, Sparse.of(a) @ b
    elif is_sparse(b) and has_ours(a):
        matrix, array, result = b, a, Sparse.of(b).__rmatmul__(a)
    else:
        return a @ b
    if matrix.dtype == bool and is_boolean(array):
        return result != 0
    is_whole = matrix.dtype.kind in "iub" and (is_boolean(array) or is_of_integers(array))
    return as_whole(result) if is_whole else result
