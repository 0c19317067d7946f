"""Places whose contents can change: recording them, comparing them and putting them back."""

import array
import copy
import gc
import operator
import pickle
import random
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from micrograd_bp.arrays.conversion import is_pandas
from micrograd_bp.arrays.nests import key_of
from micrograd_bp.compiler.tracing.surroundings.bulk import comparison, identities

ABSENT = object()
_END = (ABSENT,)  # after a container, so that an item cannot move to the next one unseen
_FEW = 24
_HOLDS = """
def holds():
    try:
        return {}
    except (LookupError, AttributeError, ValueError):  # something has been deleted
        return False
"""


class Place(NamedTuple):
    change: Callable[[], str | None]  # the name of what is no longer as recorded
    restore: Callable[[], object]


def _is_same(a: object, b: object) -> bool:
    return a is b or key_of(a) == key_of(b)


def _is_cache(x: object) -> bool:
    return hasattr(type(x), "cache_info")


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _assign(owner: Any, key: str, value: object) -> None:
    if isinstance(owner, dict):
        owner.pop(key) if value is ABSENT else owner.update({key: value})
    else:
        kind = type if isinstance(owner, type) else object
        kind.__delattr__(owner, key) if value is ABSENT else kind.__setattr__(owner, key, value)


class Record:
    """`change` compares each place exactly. `holds` is the quick test before each call: it
    passes only if every place holds the very same objects, and every array the same bytes."""

    def __init__(self) -> None:
        self.places: list[Place] = []
        self.generators: list[Place] = []  # a draw is refused, so their states are never stale
        self.caches: set[Place] = set()  # those of `functools`
        self._tests: list[tuple[str, tuple[Any, ...]]] = []  # expressions, and their objects
        self._containers: list[Any] = []
        self._instances: list[Any] = []
        self._foreign: list[Any] = []

    def seal(self) -> None:
        """A few items get an expression each. Many are quicker to compare in bulk."""
        containers = self._containers
        is_plain = not self._foreign and all(type(x) in (list, dict) for x in containers)
        if is_plain and sum(map(len, containers)) + len(self._instances) <= _FEW:
            for x in self._instances:
                self._test("type({0}) is {1} and {0}.__dict__ is {2}", x, type(x), vars(x))
            for x in containers:
                self._test_each(x)
            return
        lists, dicts = ([x for x in containers if type(x) is kind] for kind in (list, dict))
        self._test("{}()", comparison(lists, dicts, self._instances))
        others = [x for x in containers if type(x) not in (list, dict)]
        if objects := [*self._foreign, *(each for x in others for each in (x, _END))]:
            read = partial(_referents, objects, [x for x in others if isinstance(x, dict)])
            self._kept = read()  # alive, so that no address is used again
            self._test("{}({}()) == {}", identities, read, identities(self._kept))

    def change(self) -> str | None:
        return next(filter(None, (place.change() for place in self.places)), None)

    def restore(self) -> None:
        for place in self.places:
            if place.change():
                place.restore()

    @cached_property
    def holds(self) -> Callable[[], bool]:
        """One expression, since a loop over the places would cost more than a small kernel."""
        names = {f"o{id(x)}": x for _, objects in self._tests for x in objects}
        tests = [test.format(*(f"o{id(x)}" for x in objects)) for test, objects in self._tests]
        exec(_HOLDS.format(" and ".join(tests) or "True"), names)
        return names.pop("holds")  # type: ignore[no-any-return]

    def _test(self, expression: str, *objects: object) -> None:
        self._tests.append((expression, objects))

    def _add(self, name: str, is_same: Callable[[], object], restore: Callable[[], object]) -> None:
        self.places.append(Place(lambda: None if is_same() else name, restore))

    def entry(self, name: str, mapping: Mapping[str, Any], key: str, owner: object = None) -> Any:
        """A global or an attribute, which may be absent. Only a class needs to be the `owner`."""
        seen = mapping.get(key, ABSENT)
        restore = partial(_assign, mapping if owner is None else owner, key, seen)
        self._add(name, lambda: _is_same(mapping.get(key, ABSENT), seen), restore)
        self._test("{1} not in {0}" if seen is ABSENT else "{}[{}] is {}", mapping, key, seen)
        return seen

    def additions(
        self, name: str, mapping: Any, is_wanted: Callable[[str], bool], owner: Any
    ) -> None:
        keys = frozenset(mapping)

        def added() -> list[str]:
            return list(filter(is_wanted, mapping.keys() - keys))

        def restore() -> None:
            for key in added():
                _assign(mapping if owner is None else owner, key, ABSENT)

        self.places.append(Place(lambda: next((f"{name}.{key}" for key in added()), None), restore))
        self._test("{}.issuperset({})", keys, mapping)

    def attribute(self, name: str, owner: object, key: str) -> Any:
        """One that no dict holds, such as a slot or a closure's variable."""

        def read() -> Any:
            try:
                return getattr(owner, key)
            except (AttributeError, ValueError):
                return ABSENT

        seen = read()
        self._add(name, lambda: _is_same(read(), seen), partial(_assign, owner, key, seen))
        if seen is ABSENT or not key.isidentifier():
            self._test("{}() is {}", read, seen)
        else:
            self._test(f"{{}}.{key} is {{}}", owner, seen)
        return seen

    def container(self, name: str, container: Any, key_format: str = "[{!r}]") -> None:
        """A list, dict, set or deque."""
        seen, is_dict = _contents(container), isinstance(container, dict)

        def change() -> str | None:
            now = _contents(container)
            if len(now) == len(seen) and (
                all(map(operator.is_, now, seen)) or all(map(_is_same, now, seen))
            ):
                return None
            old = dict(zip(seen, seen[len(seen) // 2 :])) if is_dict else {}
            keys = [*container, *old] if is_dict else []
            changed = (
                k for k in keys if not _is_same(container.get(k, ABSENT), old.get(k, ABSENT))
            )
            return name + next(map(key_format.format, changed), "")

        def restore() -> None:
            container.clear()
            items = dict(zip(seen, seen[len(seen) // 2 :])) if is_dict else seen
            (getattr(container, "update", None) or container.extend)(items)

        self.places.append(Place(change, restore))
        self._containers.append(container) if seen else self._test("not {}", container)

    def _test_each(self, container: Any) -> None:
        is_dict = type(container) is dict
        self._test("len({}) == {}", container, len(container))
        for i, key in enumerate(container if is_dict else range(len(container))):
            self._test("{}[{}] is {}", container, key, container[key])
            if is_dict:
                self._test("[*{}][{}] is {}", container, i, key)

    def instance(self, name: str, x: object, attributes: dict[str, Any]) -> None:
        """An object with all its attributes."""
        kind = type(x)
        self._add(name, lambda: type(x) is kind and x.__dict__ is attributes, lambda: None)
        self._instances += [x] * (not _is_cache(x))
        self.container(name, attributes, ".{}")

    def foreign(self, name: str, x: object) -> Sequence[object]:
        """An object written in C. What it refers to can be compared, but not put back."""
        seen = gc.get_referents(x)
        self._add(name, lambda: identities(gc.get_referents(x)) == identities(seen), lambda: None)
        if _is_cache(x):  # what other callers add to a cache changes nothing
            self.caches.add(self.places[-1])
            self._test("{}.issubset(map(id, {}({})))", set(map(id, seen)), gc.get_referents, x)
        else:
            self._foreign.append(x)
        return seen

    def ndarray(self, name: str, x: Any) -> None:
        view, shape, dtype = np.asarray(x), x.shape, x.dtype
        view = view.T if view.flags.f_contiguous else view
        seen, objects = bytearray(view.tobytes()), view.copy() if dtype.hasobject else None

        def restore() -> None:
            view[...] = (
                np.frombuffer(seen, dtype).reshape(view.shape) if objects is None else objects
            )

        # A bytearray compares itself with a contiguous array in place.
        test = "{0}.shape == {1} and {0}.dtype == {2} and {3}({4}"
        test += ")" if view.flags.c_contiguous else ".tobytes())"
        self._test(test, x, shape, dtype, seen.__eq__, view)
        self._add(
            name, lambda: (x.shape, x.dtype) == (shape, dtype) and seen == view.tobytes(), restore
        )

    def table(self, name: str, x: Any) -> bool:
        """Record numbers that a library keeps out of sight, if `x` has such."""
        kind = type(x)
        if is_pandas(x):
            seen, notes = x.copy(), x.attrs

            def restore() -> None:
                kind.__init__(x, seen.copy())
                x.attrs = notes

            self.state(
                name, lambda: x.equals(seen) and (x.ndim > 1 or x.name == seen.name), restore
            )
        elif str(kind.__module__).startswith("pandas") and hasattr(kind, "equals"):
            self.state(name, partial(x.equals, x.copy()), lambda: None)
        elif kind in (bytearray, array.array):
            seen, bits = copy.copy(x), bytes(x)
            self.state(name, lambda: bytes(x) == bits, partial(x.__setitem__, slice(None), seen))
        elif kind in (memoryview, np.void) or (
            hasattr(kind, "__dlpack__") and not isinstance(x, np.ndarray)
        ):
            bits = pickle.dumps(x.tolist())
            self.state(name, lambda: pickle.dumps(x.tolist()) == bits, lambda: None)
        else:
            return False
        return True

    def reference(self, name: str, x: Any) -> Any:
        """A weak reference or a context variable."""
        read = x if isinstance(x, weakref.ref) else partial(x.get, ABSENT)
        seen = read()
        self.state(name, lambda: _is_same(read(), seen), lambda: None)
        return seen

    def generator(self, name: str, x: Any) -> bool:
        """Record a random generator, if `x` is one."""
        if isinstance(x, random.Random) and not isinstance(x, random.SystemRandom):
            read: Callable[[], Any] = x.getstate
            write: Callable[[Any], object] = x.setstate
        elif not str(type(x).__module__).startswith("numpy.random"):
            return False
        elif hasattr(x, "get_state"):
            read, write = partial(x.get_state, legacy=False), x.set_state
        else:
            bits = getattr(x, "bit_generator", x)
            read, write = partial(_pickled_state, bits), bits.__setstate__
        state = pickle.dumps(read())
        self.generators.append(
            Place(
                lambda: None if pickle.dumps(read()) == state else name,
                lambda: write(pickle.loads(state)),
            )
        )
        return True

    def state(
        self, name: str, is_same: Callable[[], object], restore: Callable[[], object]
    ) -> None:
        self._add(name, is_same, restore)
        self._test("{}()", is_same)


def _pickled_state(x: Any) -> Any:
    return x.__reduce__()[2]


def _referents(objects: list[Any], dicts: list[Any]) -> list[Any]:
    """All that the objects refer to. The collector leaves out keys that are text."""
    return [*gc.get_referents(*objects), *chain.from_iterable(dicts)]
