"""Finding all that a function can reach, up to the edge of the libraries that it uses."""

import builtins
import dataclasses
import io
import logging
import numbers
import os
import random
import re
import sys
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import cached_property, partial
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from micrograd_bp.arrays.conversion import is_pandas
from micrograd_bp.arrays.scientific.sparse import is_sparse
from micrograd_bp.arrays.whole.array import TracedArray
from micrograd_bp.calculus.transform import Transform
from micrograd_bp.compiler.tracing.surroundings.places import ABSENT, Place, Record
from micrograd_bp.engine import Op, bytecode, copying, frames, scope
from micrograd_bp.engine.op import Operand
from micrograd_bp.engine.scope import Opaque

_PLAIN = frozenset([float, int, bool, str, bytes, type(None), np.float64, np.int64])
_ATOMS = (numbers.Number, np.generic, np.dtype, range, CodeType, FrameType, Opaque)
# Printing and logging are fine, and no result depends on a lock.
_MACHINERY = (io.IOBase, logging.Filterer, logging.LoggerAdapter, threading.Thread)
_MACHINERY += (threading.Barrier, threading.Condition, threading.Semaphore)  # type: ignore[assignment]
_GENERATED = (
    "__repr__",
    "__setattr__",
    "__delattr__",
    "__replace__",
    "__annotate_func__",
    "__eq__",
)
_IMMUTABLE_TYPE = 1 << 8  # a flag that no class statement sets
_METHODS = (FunctionType, property, classmethod, staticmethod, cached_property, Transform)
# With one of these, code can read an attribute that it does not name.
_REFLECTION = {"getattr", "setattr", "hasattr", "delattr", "vars", "dir", "eval", "exec", "dumps"}
_REFLECTION |= {"attrgetter", "methodcaller", "getmembers", "__dict__", "__getattribute__"}
_REFLECTION |= {"asdict", "astuple"}
_OUR_HOOKS = {"__call__", "forward", "net", "activate", "update"}
_MANY_PLACES = 2000  # from here on, all of an object is quicker to compare than a part
_CONSTRUCTING = {"type", "__class__", "replace", "classmethod", "__init__"}
# These only compute: they read no clock, file or entropy unless one of `_DOORS` is named.
_CLOSED = {frames.OURS, "numpy", "math", "builtins", "operator", "_operator", "functools"}
_CLOSED |= {"_functools", "itertools", "collections", "types", "typing", "dataclasses", "abc"}
_DOORS = {"random", "input", "load", "loadtxt", "genfromtxt", "fromfile", "now", "today", "to_csv"}


class Snapshot(Record):
    """Of the roots' globals, closures and attributes, and so on from each thing found there.

    Of the user's modules, classes and simple objects it takes the attributes that reachable code
    names. It looks into a library's objects, which hold data, but not into its code.
    """

    def __init__(self, roots: Mapping[str, object], is_brief: bool = False) -> None:
        """A brief one is compared once or twice, so it needs no quick test."""
        super().__init__()
        self.roots, self.homes = roots, {frames.home_of(x) for x in roots.values() if callable(x)}
        self.homes |= (
            {scope.this_thread.call.home} if is_brief and scope.this_thread.call else set()
        )
        self.is_brief = is_brief
        self.objects: dict[int, tuple[str, Any]] = {}  # each with its name
        self._iterators: list[str] = []
        self.words: set[str] = set()
        self.libraries: set[str] = set()
        self._callable_libraries: set[str] = set()
        self.needs_watch = False
        self._holders: list[tuple[str, Iterable[Any]]] = []  # of Values and traced numbers
        self._namespaces: list[Callable[[], None]] = []
        self._classes: set[type] = set()
        self._constructed: set[type] = set()
        self._todo = deque(roots.items())
        while self._todo:
            while self._todo:
                self._visit(*self._todo.popleft())
            for look_again in self._namespaces:  # with the names that have turned up since
                look_again()
            if "random" in self.words or self.libraries - _CLOSED - sys.stdlib_module_names:
                self._follow({"np.random": np.random.random, "random": random.random})
            if "getenv" in self.words:
                self._follow({"os.environ": os.environ})
        if not is_brief:
            self.seal()

    @property
    def reaches_out(self) -> bool:
        """Whether it can call anything that might read a clock, a file or entropy."""
        return bool(self._callable_libraries - _CLOSED or self.words & _DOORS or self.generators)

    def values(self) -> Iterator[tuple[str, Any]]:
        """The Values and traced numbers that were found, each with the name of its holder."""
        return ((name, x) for name, xs in self._holders for x in xs if isinstance(x, Operand))

    def named_iterators(self) -> list[str]:
        """Those in a variable, or under an attribute or a key that reachable code mentions."""
        paths = {name: re.findall(r"[^\W\d]\w*", name) for name in self._iterators}
        return [name for name, path in paths.items() if len(path) == 1 or path[-1] in self.words]

    def drawn(self) -> list[str]:
        """The generators that have moved on, and the iterators that may have."""
        return [*self.named_iterators(), *filter(None, (x.change() for x in self.generators))]

    def changed(self) -> list[str]:
        return list(filter(None, (x.change() for x in self.places if x not in self.caches)))

    def _follow(self, parts: Mapping[str, object]) -> None:
        self._todo += [(n, x) for n, x in parts.items() if id(x) not in self.objects]

    def _is_library(self, module_name: object, is_callable: bool = True) -> bool:
        if frames.package_of(module_name) in self.homes or not frames.is_library(module_name):
            return False
        self.libraries.add(frames.package_of(module_name))
        if is_callable:
            self._callable_libraries.add(frames.package_of(module_name))
        return True

    def _visit(self, name: str, x: Any) -> None:
        if type(x) in _PLAIN or x is ABSENT or id(x) in self.objects:
            return
        self.objects[id(x)] = name, x
        if type(x) is TracedArray:
            self.state(name, *x.storage.watch())
            self._holders.append((name, [x.storage.node]))
        elif type(type(x).__getattribute__) is FunctionType or type(x) in weakref.ProxyTypes:
            self._items(name, self.foreign(name, x), "")  # even isinstance would run its code
        elif isinstance(x, Operand):
            self._holders.append((name, [x]))
        elif self._is_inert(x) or self._is_library_code(x):
            pass
        elif isinstance(x, FunctionType):
            self._function(x)
        elif isinstance(x, Transform):
            self._follow({name: x.function})
        elif isinstance(x, Op):
            self._follow({} if x in copying.NAMES else {name: (x.forward, x.partials)})
        elif isinstance(x, MethodType | BuiltinFunctionType):
            self.words.add(x.__name__ if isinstance(x, BuiltinFunctionType) else "")
            owner = "self" if name == "the function" else name
            self._follow({owner: x.__self__, f"{name}()": getattr(x, "__func__", None)})
        elif isinstance(x, partial):
            self._follow({name: x.func, f"{name}.args": x.args, f"{name}.keywords": x.keywords})
        elif isinstance(x, ModuleType):
            self._module(x)
        elif isinstance(x, type):
            self._constructed.update(x.__mro__)
            self._class(x)
        elif isinstance(x, ContextVar | weakref.ref):
            self._follow({name: self.reference(name, x)})
        elif self.generator(name, x) or self.table(name, x):
            self._is_library(type(x).__module__, is_callable=not is_pandas(x))
            if is_pandas(x):
                self._follow({f"{name}.attrs": x.attrs})
                has_objects = np.dtype(object) in np.ravel(x.dtypes).tolist()
                self._items(name, x.to_numpy().ravel().tolist() if has_objects else ())
        else:
            self._data(name, x)

    def _is_inert(self, x: object) -> bool:
        """A subclass of the user's may hold more."""
        is_inert = (
            isinstance(x, _ATOMS + _MACHINERY) or frames.package_of(type(x).__module__) == "tqdm"
        )
        return is_inert and type(x) is not np.void and self._is_library(type(x).__module__)

    def _is_library_code(self, x: Any) -> bool:
        """A function or class that a library defines at its top level."""
        if not callable(x) or isinstance(x, MethodType | Transform):
            return False
        if isinstance(x, np.ufunc):  # one from np.frompyfunc has a single loop, of objects
            return x.ntypes > 1
        module, name = getattr(x, "__module__", None), getattr(x, "__name__", "")
        if not isinstance(name, str) or not self._is_library(module):
            return False
        if frames.package_of(module) == frames.OURS:  # our classes' methods can be replaced
            return isinstance(x, FunctionType)
        self.words.add(name)
        return isinstance(x, type) or vars(sys.modules[str(module)]).get(name) is x

    def _function(self, f: FunctionType) -> None:
        for variable, cell in zip(f.__code__.co_freevars, f.__closure__ or ()):
            self._follow({variable: self.attribute(variable, cell, "cell_contents")})
        self._data_of(f.__name__, vars(f), ".{}")
        if self._is_library(f.__globals__.get("__name__")):  # a wrapper, or a library's method
            return
        code = bytecode.summary(self.attribute(f.__name__, f, "__code__"))
        # In an installed package, reflection is plumbing that would draw in all its modules.
        is_installed = frames.is_installed(f.__code__.co_filename)
        self.words |= code.words - _REFLECTION - {"modules"} if is_installed else code.words
        self.needs_watch |= code.needs_watch
        for key in ("__defaults__", "__kwdefaults__"):
            if getattr(f, key):
                self._follow({f"{f.__name__}.{key}": self.attribute(f"{f.__name__}.{key}", f, key)})
        reads_any = not {"globals", "eval", "exec"}.isdisjoint(code.globals)
        for key in (
            {*code.globals, *f.__globals__} - {"__builtins__"} if reads_any else code.globals
        ):
            found = self.entry(key, f.__globals__, key)
            is_built_in = found is ABSENT and not (is_installed and key in _REFLECTION)
            self._follow({key: vars(builtins).get(key) if is_built_in else found})
        for module in (
            () if is_installed else code.imports
        ):  # relative to the function's package, or absolute
            for key in (f"{f.__globals__.get('__package__')}.{module}".rstrip("."), module):
                if key in sys.modules:
                    self._follow(
                        {key: sys.modules[key], f"{key} ": sys.modules[frames.package_of(key)]}
                    )
            if module not in sys.modules:
                self.places.append(Place(partial(_if_imported, module), lambda: None))

    def _namespace(
        self, name: str, mapping: Any, is_wanted: Callable[[str], bool], owner: Any = None
    ) -> None:
        waiting = set(mapping)

        def look() -> None:
            for key in sorted(filter(is_wanted, waiting), key=str):
                waiting.remove(key)
                self._follow({f"{name}.{key}": self.entry(f"{name}.{key}", mapping, key, owner)})

        self.additions(name, mapping, is_wanted, owner)
        self._namespaces.append(look)

    def _is_named(self, key: str) -> bool:
        return key in self.words or not self.words.isdisjoint(_REFLECTION)

    def _is_in_use(self, key: str) -> bool:
        return key == "__getattr__" if key[:2] == "__" else self._is_named(key)

    def _module(self, module: ModuleType) -> None:
        name, attributes = module.__name__, vars(module)
        if not self._is_library(name, is_callable=False):
            return self._namespace(name, attributes, self._is_in_use)

        def look() -> None:
            self._follow(
                {
                    f"{name}.{key}": attributes[key]
                    for key in self.words & attributes.keys()
                    if type(attributes[key]) not in _PLAIN
                }
            )

        self._namespaces.append(look)

    def _class(self, kind: type) -> None:
        is_ours = frames.package_of(kind.__module__) == frames.OURS
        if kind in self._classes or (self._is_library(kind.__module__) and not is_ours):
            return
        self._classes.add(kind)
        for base in (*kind.__bases__, type(kind)):
            self._class(base)
        attributes = vars(kind)
        if is_ours:
            for key in attributes.keys() & _OUR_HOOKS:
                self._follow({key: self.entry(f"{kind.__name__}.{key}", attributes, key, kind)})
            return
        hooks = [base for base in kind.__mro__[1:] if self._is_library(base.__module__)]

        def is_wanted(key: str) -> bool:
            part = attributes.get(key)
            if key in ("__init__", "__post_init__"):  # they name every attribute
                return kind in self._constructed or not self.words.isdisjoint(_CONSTRUCTING)
            if key[:2] == "__":  # Python calls these unnamed
                is_generated = key in _GENERATED and dataclasses.is_dataclass(kind)
                return callable(part) and not is_generated
            is_hook = any(hasattr(base, key) for base in hooks)
            return (
                self._is_named(key)
                or is_hook
                or (bool(hooks[:-1]) and not isinstance(part, _METHODS))
            )

        self._namespace(kind.__name__, attributes, is_wanted, kind)

    def _data(self, name: str, x: Any) -> None:
        kind = type(x)
        is_library = self._is_library(kind.__module__)
        if kind.__dictoffset__ or isinstance(x, threading.local):
            self._attributes(name, x)
        if isinstance(x, np.ndarray):
            self.ndarray(name, x)
            self._items(name, np.asarray(x).ravel().tolist() if x.dtype == object else ())
        elif isinstance(x, tuple | frozenset):
            self._items(name, x)
        elif isinstance(x, list | dict | set | deque) and not is_sparse(x):
            self._data_of(name, x)
            self._follow({f"{name}()": x.default_factory} if isinstance(x, defaultdict) else {})
        elif is_library and isinstance(x, Iterator):
            self._iterators.append(name)
        elif is_library and _is_written_in_c(kind) and not isinstance(x, threading.local):
            self.words.add(kind.__name__)
            self._items(name, self.foreign(name, x), "")
        self._class(kind)
        for base in kind.__mro__[:-1]:
            for key, slot in vars(base).items() if "__slots__" in vars(base) else ():
                if type(slot) is MemberDescriptorType:
                    self._follow({f"{name}.{key}": self.attribute(f"{name}.{key}", x, key)})

    def _attributes(self, name: str, x: Any) -> None:
        bases = [base.__module__ for base in type(x).__mro__[:-1]]
        is_read_by_library = any(self._is_library(m) and m not in ("abc", "typing") for m in bases)
        is_frozen = getattr(
            getattr(type(x), "__dataclass_params__", None), "frozen", False
        )  # a key, say
        is_whole = is_read_by_library or is_frozen or len(self.places) > _MANY_PLACES
        if is_whole and not isinstance(x, threading.local):
            self.instance(name, x, vars(x))
            self._items(name, vars(x), ".{}")
        else:
            self.attribute(name, x, "__class__")
            is_wanted = (lambda _: True) if is_read_by_library else self._is_named
            self._namespace(name, self.attribute(name, x, "__dict__"), is_wanted)

    def _data_of(self, name: str, container: Any, key_format: str = "[{!r}]") -> None:
        self.container(name, container, key_format)
        self._items(name, container, key_format)

    def _items(self, name: str, items: Any, key_format: str = "[{!r}]") -> None:
        is_dict = isinstance(items, dict)
        parts = list(items.values() if is_dict else items)
        kinds = set(map(type, parts)) - _PLAIN
        if is_dict:
            self._items(name, list(items), "")
        are_numbers = all(issubclass(kind, Operand) for kind in kinds)
        if are_numbers and (self.is_brief or not is_dict):  # weights or data: no call for each
            return self._holders.append((name, parts)) if kinds else None
        keys = list(items) if is_dict else range(len(parts))
        self._todo += [
            (name + key_format.format(key), x)
            for key, x in zip(keys, parts)
            if type(x) not in _PLAIN
        ]


def _is_written_in_c(kind: type) -> bool:
    return any(base.__flags__ & _IMMUTABLE_TYPE for base in kind.__mro__[:-1])


def _if_imported(module: str) -> str | None:
    return module if module in sys.modules else None
