"""Nests as nodes of a trace: a large array is one piece, and each number of a small one is."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from micrograd_bp.arrays import layouts
from micrograd_bp.arrays.nests import Flat, Leaf, Nest
from micrograd_bp.arrays.value_array import adopted
from micrograd_bp.arrays.whole.array import Storage, TracedArray, is_large
from micrograd_bp.arrays.whole.loops import as_whole, flat
from micrograd_bp.engine.blocks.block import extent_of
from micrograd_bp.engine.blocks.linear import element
from micrograd_bp.engine.op import Scalar, Traced
from micrograd_bp.engine.value import data_of


def count(leaf: Leaf) -> int:
    return 1 if leaf.shape and is_large(leaf.size) else leaf.size


def of_array(array: Any) -> list[Scalar]:
    layouts.note([array])
    return [flat(array)] if array.ndim and is_large(array.size) else numbers(array)


def numbers(array: Any) -> list[Scalar]:
    items: list[Scalar] = (array if type(array) is np.ndarray else np.array(array)).ravel().tolist()
    return items


def of(source: Flat) -> list[Scalar]:
    return [piece for array in source.arrays for piece in of_array(array)]


def wholes(source: Flat) -> list[Scalar]:
    """One node for each number, and for each array that is not empty."""
    return [flat(a) if a.ndim else a.item() for a in source.arrays if a.size]


def built(leaf: Leaf, pieces: Sequence[Scalar]) -> Any:
    """What the user's function sees, from pieces that nothing else refers to yet, or a whole."""
    if leaf.shape and leaf.kind is int:
        return as_whole(built(leaf._replace(kind=np.float64), pieces))
    if leaf.shape and len(pieces) == 1 and extent_of(pieces[0]):
        if is_large(leaf.size):
            array = TracedArray(Storage(pieces[0], leaf.is_boolean), leaf.shape)
            return leaf.labelled(array)
        pieces = [element(pieces[0], k) for k in range(leaf.size)]
    if leaf.kind is not float and (leaf.is_boolean or (leaf.kind is int and not leaf.shape)):
        flags = leaf.kind not in (bool, int), leaf.is_boolean, leaf.kind is int
        return leaf.build(
            [x.retyped(*flags) if isinstance(x, Traced) else x for x in map(data_of, pieces)]
        )
    return leaf.build(pieces, adopted)


def rebuilt(nest: Nest, pieces: Iterable[Scalar]) -> Any:
    given = iter(pieces)
    return nest.fill(lambda leaf: built(leaf, list(islice(given, count(leaf)))))
