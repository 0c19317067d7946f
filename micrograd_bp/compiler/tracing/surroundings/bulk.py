"""Whether many lists, dicts and objects still hold the very same things.

A model is a list of weights for each unit, and `predict` must look at them all before each call.
Python would touch every weight to do that; native code compares the lists' pointers in place.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np

from micrograd_bp.compiler.codegen.llvm import Module
from micrograd_bp.compiler.runtime import native

_WORD = ctypes.sizeof(ctypes.c_void_p)
_TYPE, _LENGTH, _ITEMS = (object.__basicsize__ // _WORD + k for k in (-1, 0, 1))  # of a list


def identities(objects: list[Any]) -> bytes:
    """Equal for the very same objects: the list's array of pointers, read without touching them."""
    pointers = ctypes.c_void_p.from_address(id(objects) + _ITEMS * _WORD).value
    return ctypes.string_at(pointers, len(objects) * _WORD) if pointers else b""


def comparison(lists: list[Any], dicts: list[Any], instances: list[Any]) -> Callable[[], int]:
    """A test that they are as they are now: an instance has the same class and `__dict__`."""
    seen = [
        *map(list, lists),
        *([*chain(*x.items())] for x in dicts),
        *([type(x), vars(x)] for x in instances),
    ]
    objects = [*lists, *dicts, *instances]
    table = np.array(
        [len(lists), len(dicts), len(instances), *map(id, chain(*zip(objects, seen)))], np.uintp
    )
    test: Any = partial(_compiled()[1], table.tobytes())
    test.kept = objects, seen  # alive, so that no address is used again
    return test  # type: ignore[no-any-return]


@cache
def _compiled() -> tuple[Any, Any]:
    ll, start = Module("i64 @compare(ptr %table)"), "3"
    ll.do("%slots = alloca [3 x i64]")

    def word(pointer: str, *offsets: Any, kind: str = "i64") -> str:
        return ll.load(ll.at(pointer, *offsets), kind)

    def require_equal(a: Any, b: Any) -> None:
        ll.branch(ll.compare("eq", a, b), "differs")

    def same_list(now: str, length: str, items: str) -> None:
        require_equal(word(now, _LENGTH), length)
        arguments = ("ptr", word(now, _ITEMS, kind="ptr")), ("ptr", items)
        order = ll.call("i32", "memcmp", *arguments, ("i64", ll.times(length, _WORD)))
        require_equal(ll.cast("sext", order, 1, "i32", "i64"), 0)

    def same_dict(now: str, length: str, items: str) -> None:
        require_equal(ll.times(ll.call("i64", "PyDict_Size", ("ptr", now)), 2), length)
        ll.store(0, "%slots", "i64")
        with ll.loop(0, length, 2) as item:
            ll.call(
                "i32", "PyDict_Next", ("ptr", now), *(("ptr", ll.at("%slots", k)) for k in range(3))
            )
            for k in range(2):
                require_equal(word("%slots", 1 + k), word(items, item.index, k))

    def same_instance(now: str, _: str, items: str) -> None:
        require_equal(word(now, _TYPE), word(items))
        attributes = ll.call("i64", "PyObject_GenericGetDict", ("ptr", now), ("ptr", "null"))
        ll.call("void", "Py_DecRef", ("i64", attributes))
        require_equal(attributes, word(items, 1))

    for k, same in enumerate([same_list, same_dict, same_instance]):
        end = ll.add(start, ll.times(word("%table", k), 2))
        with ll.loop(start, end, 2) as row:
            now, seen = (word("%table", row.index, n, kind="ptr") for n in range(2))
            same(now, word(seen, _LENGTH), word(seen, _ITEMS, kind="ptr"))
        start = str(end)
    ll.current.end = "ret i64 1\ndiffers:\n  ret i64 0"
    engine, (address,) = native.machine_code(ll.text(), "compare")
    return engine, ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(address)
