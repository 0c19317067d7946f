"""Parameters whose numbers stand together in one array, where compiled code reads them in place."""

import operator
import threading
from collections import deque
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from micrograd_bp.engine.op import Floats
from micrograd_bp.engine.value import PARAMETER, Value

_moving = threading.RLock()


class _Lease(tuple[()]):
    """A leaf has no inputs, so that slot can say where its number is."""

    array: Floats
    numbers: Any
    is_whole = True  # no Value has moved out


class StoredValue(Value):
    """What a parameter becomes when it moves into a store. Its number is slower to read."""

    __slots__ = ()
    _inputs: _Lease
    _position = vars(Value)["_number"]  # the same slot, by another name

    @property
    def _number(self) -> float:
        return self._inputs.numbers[self._position]  # type: ignore[no-any-return]

    @_number.setter
    def _number(self, number: float) -> None:
        self._inputs.numbers[self._position] = number


class Store:
    """The numbers of some Values, each in its slot of an array.

    A parameter lives in one store at a time. Others that need it, and Values that are not
    parameters, get a copy at each call.
    """

    def __init__(self, values: list[Value], slots: Any, size: int, insists: bool) -> None:
        self.values, self.slots, self.array = values, slots, aligned_zeros(size)
        is_movable = [x._rule is PARAMETER and type(x) in (Value, StoredValue) for x in values]
        self._movable = [x for x, may_move in zip(values, is_movable) if may_move]
        self._loose = [x for x, may_move in zip(values, is_movable) if not may_move]
        self._own_slots, self._loose_slots = slots[is_movable], slots[np.logical_not(is_movable)]
        self._lease = _Lease()
        self._positions: Any = None  # in that lease, unless they are its own slots
        if self._movable:
            with _moving:
                self._settle(insists)

    def current(self) -> Floats:
        if not self._lease.is_whole:
            with _moving:
                self._settle(insists=False)
        if self._positions is not None:
            self.array[self._own_slots] = self._lease.array[self._positions]
        if self._loose:
            self.array[self._loose_slots] = [x._number for x in self._loose]
        return self.array

    def assign(self, numbers: Floats) -> None:
        """Give every Value its number, all at once."""
        if self._loose or self._positions is not None or not self._lease.is_whole:
            return write_at_once(self.values, numbers.tolist())
        self.array[self.slots] = numbers

    def _settle(self, insists: bool) -> None:
        """Share the store that they are in, or copy from it; or else move them all here."""
        values = self._movable
        leases = {id(x._inputs): x._inputs for x in values}
        lease: Any = values[0]._inputs
        if len(leases) == 1 and type(lease) is _Lease and lease.is_whole:
            positions = np.array([x._position for x in values])  # type: ignore[attr-defined]
            is_alike = len(lease.array) == len(self.array) and not self._loose
            if is_alike and (positions == self._own_slots).all():
                return self._use(lease, None, lease.array)
            if not insists:
                return self._use(lease, positions, aligned_zeros(len(self.array)))
        lease = _Lease()
        lease.array = aligned_zeros(len(self.array))
        lease.array[self._own_slots] = [x._number for x in values]
        lease.numbers = memoryview(lease.array)
        for old in leases.values():
            if type(old) is _Lease:
                old.is_whole = False
        changes = {"__class__": repeat(StoredValue), "_inputs": repeat(lease)}
        changes["_position"] = self._own_slots.tolist()
        _at_once(*(map(setattr, values, repeat(name), new) for name, new in changes.items()))
        self._use(lease, None, lease.array)

    def _use(self, lease: _Lease, positions: Any, array: Floats) -> None:
        self._lease, self._positions, self.array = lease, positions, array


def write_at_once(values: Sequence[Value], numbers: Sequence[float]) -> None:
    calls: list[Any] = [
        (operator.setitem, x._inputs.numbers, x._position, number)
        if type(x) is StoredValue
        else (setattr, x, "_number", number)
        for x, number in zip(values, numbers)
    ]
    _at_once(map(operator.call, *zip(*calls)) if calls else ())


def _at_once(*changes: Any) -> None:
    """One call into C, which a Ctrl-C cannot cut in half."""
    deque(chain(*changes), maxlen=0)


def aligned_zeros(size: int) -> Floats:
    buffer = np.zeros(size + 8)
    return buffer[-buffer.ctypes.data % 64 // 8 :][:size]
