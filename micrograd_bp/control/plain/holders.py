"""Variables, containers, objects and arrays, all seen as things that hold something under keys."""

from contextlib import suppress
from types import CellType, MemberDescriptorType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from micrograd_bp.arrays.whole.array import Storage, TracedArray
from micrograd_bp.engine import frames, scope
from micrograd_bp.engine.op import Operand
from micrograd_bp.engine.refusals import refuse

UNBOUND: Any = scope.Opaque()
ATOMS = frozenset([float, int, bool, str, type(None), np.float64, np.int64])


class Record:
    """An object of ours whose attributes a loop or a branch may change, as it may the user's."""

    def show(self) -> None:
        """No variable of the user's holds it, but what it holds may have to be replaced."""
        if call := scope.this_thread.call:
            call.holders.add(self)


class Lost(Operand):
    """It stands where compiled code could not know what Python would have. Any use is refused."""

    __slots__ = ("cause",)
    rank = 9

    def __init__(self, cause: str) -> None:
        self.cause = cause

    def refuse(self, *_: object, **__: object) -> NoReturn:
        refuse(self.cause)

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("_number", "__wrapped__", "__dict__"):  # asked of anything, in passing
            raise AttributeError(name)
        self.refuse()

    @staticmethod
    def apply(op: object, operands: Any) -> NoReturn:
        refuse(next(x.cause for x in operands if isinstance(x, Lost)))


_USES = "bool float int index hash str format len iter getitem setitem contains call neg abs"
_USES += " eq ne lt le gt ge add radd sub rsub mul rmul truediv rtruediv pow rpow"
for _name in _USES.split():
    setattr(Lost, f"__{_name}__", Lost.refuse)


def is_record(x: object) -> bool:
    """Whether it is an object that is no more than its attributes."""
    kind = type(x)
    if issubclass(kind, Record) or kind is SimpleNamespace:
        return True
    home = getattr(scope.this_thread.call, "home", "")
    return kind.__new__ is object.__new__ and not (
        frames.is_library(kind.__module__, home) or issubclass(kind, Operand)
    )


def has_identity(kind: type) -> bool:
    """Whether its objects are equal only to themselves."""
    return not any("__eq__" in vars(base) for base in original(kind).__mro__[:-1])


def original(kind: type) -> type:
    return vars(kind).get("_mg_original", kind)  # type: ignore[no-any-return]


def doubt_identity(x: Any, lost: Lost) -> None:
    """For the copy of an object: no dict, set or list may take it for another object."""
    if type(x) is original(type(x)):
        names = {"__eq__": lost.refuse, "__ne__": lost.refuse, "__hash__": lost.refuse}
        names |= {"__slots__": (), "__module__": type(x).__module__, "_mg_original": type(x)}  # type: ignore[dict-item]
        object.__setattr__(x, "__class__", type(type(x).__name__, (type(x),), names))


def root_of(x: Any) -> Any:
    """What owns an array's numbers. Anything else is its own root."""
    if type(x) is TracedArray:
        return x.storage
    root = x
    while issubclass(type(x), np.ndarray) or type(x).__name__ == "DummyArray":  # of as_strided
        root, x = x if isinstance(x, np.ndarray) else root, x.base
    return root


def is_holder(x: object) -> bool:
    kind = type(x)
    if issubclass(kind, np.ndarray):
        return bool(x.dtype == object)  # type: ignore[attr-defined]
    return kind in (CellType, Storage) or issubclass(kind, list | dict) or is_record(x)


def contents(holder: Any) -> Any:
    """A list or a dict, of its own."""
    kind = type(holder)
    if kind is CellType:
        with suppress(ValueError):
            return [holder.cell_contents]
        return []
    if kind is Storage:
        holder.settle()
        return [holder.node]
    if issubclass(kind, np.ndarray):
        return np.asarray(holder).ravel().tolist()
    if issubclass(kind, list | dict):
        return list(holder) if issubclass(kind, list) else dict(holder)
    found = dict(getattr(holder, "__dict__", {}))
    for base in kind.__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if type(slot) is MemberDescriptorType and hasattr(holder, name):
                found[name] = getattr(holder, name)
    return found


def keyed(held: Any) -> dict[Any, Any]:
    return held if type(held) is dict else dict(enumerate(held))


def put(holder: Any, key: Any, x: Any) -> None:
    """UNBOUND takes away what is there. A list's keys must come in order."""
    kind = type(holder)
    if kind is Storage:
        holder.replace(x)
    elif issubclass(kind, np.ndarray):
        np.asarray(holder)[np.unravel_index(key, holder.shape)] = x
    elif issubclass(kind, list):
        holder[key : None if x is UNBOUND else key + 1] = [] if x is UNBOUND else [x]
    elif issubclass(kind, dict):
        holder.pop(key, None) if x is UNBOUND else holder.__setitem__(key, x)
    else:
        name = "cell_contents" if kind is CellType else key
        owner: Any = object if kind is not CellType else CellType
        with suppress(AttributeError, ValueError):
            owner.__delattr__(holder, name) if x is UNBOUND else owner.__setattr__(holder, name, x)
