"""What `jit` and `vmap` share: reading arguments, tracing, and running the Python instead."""

import hashlib
import marshal
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from micrograd_bp.arrays.nests import (
    SETTINGS,
    Flat,
    Leaf,
    Nest,
    Static,
    leaves,
    note_ragged,
    statics,
    unflatten,
)
from micrograd_bp.arrays.value_array import adopted
from micrograd_bp.calculus.derivatives import Argnums, Derivative
from micrograd_bp.calculus.transform import Transform, positions, resolve
from micrograd_bp.compiler import kernels, links
from micrograd_bp.compiler.surroundings import Snapshot, Variants, leaving_unchanged, trace_purely
from micrograd_bp.compiler.symbols import MAX_INSTRUCTIONS, refuse_size
from micrograd_bp.compiler.tracing import Trace
from micrograd_bp.engine import scope
from micrograd_bp.engine.value import CONSTANT, INPUT, data_of

MAX_VARIANTS = 128  # kept for each function; the oldest makes room


class _PerThread(threading.local):
    is_in_python = False  # of a compiled function that was given Values


_this_thread = _PerThread()


class Arguments:
    """Those of one call, positional and then by keyword. A static one has no Flat."""

    def __init__(self, args: Sequence[Any], options: dict[str, Any], static: Sequence[int]) -> None:
        self.given, self.keywords = [*args, *options.values()], tuple(options)
        self.names = [f"argument {key}" for key in (*range(len(args)), *options)]
        self.flats: dict[int, Flat] = {}
        for i, arg in enumerate(self.given):
            is_text = type(arg) is str and i < len(args)  # more likely a slip than a setting
            if i not in static and (is_text or not Flat.is_static(arg, SETTINGS)):
                try:
                    self.flats[i] = Flat(arg, self.names[i])
                except TypeError as error:
                    hint = "list an argument that is not numbers in static_argnums"
                    raise type(error)(f"{error}; {hint}") from None
        self.nests: list[Nest] = [
            self.flats[i].nest if i in self.flats else Static(arg)
            for i, arg in enumerate(self.given)
        ]

    @property
    def has_values(self) -> bool:
        return any(flat.holds_operands for flat in self.flats.values())

    def call(self, function: Callable[..., Any], args: Sequence[Any], copied: Iterable[int]) -> Any:
        """Call on these in place of the given ones, some of which are copies."""
        count = len(args) - len(self.keywords)
        work = partial(function, *args[:count], **dict(zip(self.keywords, args[count:])))
        copies = {self.names[i]: args[i] for i in copied if not np.isscalar(args[i])}
        try:
            return leaving_unchanged(work, copies) if copies else work()
        except Exception as error:
            note_ragged(error, list(self.flats.values()))
            raise


class Compiled(Transform):
    def __init__(
        self, function: Callable[..., Any], name: str, static_argnums: Argnums, detach: bool
    ) -> None:
        super().__init__(function, name)
        self.static, self.detach = positions(static_argnums, "static_argnums"), detach
        self.variants = Variants(MAX_VARIANTS)
        self.kernels: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"kernels": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, kernels=WeakValueDictionary(), variants=Variants(MAX_VARIANTS))

    def static_positions(self, args: Sequence[Any]) -> list[int]:
        """A method's `self` is static too, and is known by its identity."""
        static = resolve(self.static, len(args), "static_argnums")
        is_method = bool(args) and (
            isinstance(args[0], self.owners) or any(args[0] is owner for owner in self.owners)
        )
        for i in static:
            if not (isinstance(args[i], Hashable) or (is_method and i == 0)):
                raise TypeError(
                    f"static argument {i} must be hashable, got {type(args[i]).__name__}"
                )
        return static + [0] * is_method

    def is_inner(self) -> bool:
        """Whether an enclosing compiled function decides what is detached."""
        return scope.tracer() is not None or (self.detach and _this_thread.is_in_python)

    def python(self, arguments: Arguments, rows: Mapping[int, Any] = {}) -> Any:
        """The function's own body, given lists as arrays just as the trace is."""
        epoch, copied = scope.new_epoch(), dict(rows)
        for i, flat in arguments.flats.items():
            if flat.has_lists and i not in rows:
                copied[i] = unflatten(flat.nest, flat.numbers())
        args = [copied.get(i, arg) for i, arg in enumerate(arguments.given)]
        was_in_python, is_inner = _this_thread.is_in_python, self.is_inner()
        try:
            _this_thread.is_in_python = True
            result = arguments.call(self.function, args, copied)
        finally:
            _this_thread.is_in_python = was_in_python
        if is_inner or not self.detach:
            return result
        return links.detached(
            result, epoch, [x for flat in arguments.flats.values() for x in flat.numbers()]
        )

    def trace(
        self, arguments: Arguments, nests: Sequence[Nest], has_buffers: bool
    ) -> tuple[kernels.Traced, Snapshot]:
        if sum(leaf.size for nest in nests for leaf in leaves(nest)) > MAX_INSTRUCTIONS:
            refuse_size()
        roots: dict[str, object] = {"the function": self.function}
        for i, (name, nest) in enumerate(zip(arguments.names, nests)):
            is_self = i == 0 and isinstance(arguments.given[0], self.owners)
            roots["self" if is_self else name] = (
                nest.value if type(nest) is Static else statics(nest)
            )
        return trace_purely(partial(self._trace, arguments, nests, has_buffers), roots)

    def _trace(
        self, arguments: Arguments, nests: Sequence[Nest], has_buffers: bool, needs_watch: bool
    ) -> kernels.Traced:
        trace, sizes = Trace(self.function, needs_watch), list[int]()
        # Nothing outside can differentiate a derivative's arguments, so it need build no graph.
        role = CONSTANT if isinstance(self.function, Derivative) else INPUT

        def stand_in(leaf: Leaf) -> Any:
            buffer, start = (
                (f"argument{len(sizes)}", 0) if has_buffers else ("arguments", sum(sizes))
            )
            sizes.append(leaf.size)
            symbols = [trace.load(buffer, start + k) for k in range(leaf.size)]
            if leaf.is_boolean:
                return leaf.build(
                    [symbol.retyped(leaf.kind is not bool, True) for symbol in symbols]
                )
            nodes = [trace.argument(symbol) for symbol in symbols]
            for node in nodes:
                node._rule, node._is_numpy = role, leaf.kind is not float
            return leaf.build(nodes, adopted)

        def work() -> kernels.Traced:
            args = [nest.fill(stand_in) for nest in nests]
            result = arguments.call(self.function, args, list(arguments.flats))
            flat = self.flatten(result)
            outputs = flat.numbers()
            program = trace.finish([data_of(output) for output in outputs])
            may_link = trace.parameters and not self.detach
            graph = links.Graph(outputs, trace.epoch) if may_link else None
            parameters = dict.fromkeys(trace.parameters)
            return kernels.Traced(
                program, flat.nest, parameters, graph if graph and graph.outside else None
            )

        return trace.run(work)

    def flatten(self, result: Any) -> Flat:
        return Flat(result, "the function's result", links.KEPT_IN_RESULTS, is_result=True)

    def kernel(self, build: Callable[..., Any], traced: kernels.Traced, *settings: Any) -> Any:
        """Surroundings often change in ways that leave the program as it was."""
        program = marshal.dumps((traced.program.code, traced.program.outputs, settings), 2)
        key = hashlib.blake2b(program).digest(), traced.nest
        kernel = self.kernels.get(key)
        if kernel is None:
            make = partial(build, traced.program, traced.nest, *settings)
            kernel = self.kernels[key] = scope.without_collector(make)
        return kernel
