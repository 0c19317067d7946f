"""`jit` and `vmap`: what is traced, when it is compiled anew, and when Python runs instead."""

import math
import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from micrograd_bp.calculus.derivatives import Argnums, Derivative
from micrograd_bp.calculus.structure import (
    Shape,
    Transform,
    flatten,
    flatten_result,
    positions,
    resolve,
    unflatten,
)
from micrograd_bp.compiler import kernels
from micrograd_bp.compiler.ir import Program
from micrograd_bp.compiler.passes import optimise
from micrograd_bp.compiler.symbols import MAX_INSTRUCTIONS, refuse_size
from micrograd_bp.compiler.tracing import Trace, reachable, refuse_change
from micrograd_bp.engine import scope
from micrograd_bp.engine.arrays import as_floats, holds_operands
from micrograd_bp.engine.op import Operand
from micrograd_bp.engine.value import CONSTANT, INPUT, data_of, leaf

MAX_VARIANTS = 128  # kept for each function; the oldest makes room
_FLOAT64, _pack = np.dtype(np.float64), struct.Struct("d").pack


@dataclass(frozen=True)
class Static:
    """An argument that is part of the code. Its repr counts, as 1 == 1.0 and 0.0 == -0.0."""

    spelling: str
    value: Hashable


@dataclass(frozen=True)
class Stages:
    """What the compiler makes of a function, to be printed."""

    trace: Program
    optimised: Program
    llvm: str


class Compiled(Transform):
    """A signature has an entry per argument, a Static or a shape, and then the keywords."""

    def __init__(self, function: Callable[..., Any], name: str, static_argnums: Argnums) -> None:
        super().__init__(function, name)
        self.static = positions(static_argnums, "static_argnums")
        self.variants: dict[Hashable, tuple[Callable[..., Any], bool]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"variants": {}}

    def split(self, args: Sequence[Any], options: dict[str, Any]) -> list[Any] | None:
        """Each argument as a Static or a float64 array; None if any holds Values."""
        static = resolve(self.static, len(args), "static_argnums")
        parts: list[Any] = []
        for key, arg in (*enumerate(args), *options.items()):
            is_setting = arg is None or isinstance(arg, str | bool) or callable(arg)
            if key in static or (is_setting and isinstance(key, str)):
                if not isinstance(arg, Hashable):
                    raise TypeError(
                        f"static argument {key} must be hashable, got {type(arg).__name__}"
                    )
                parts.append(Static("" if callable(arg) else repr(arg), arg))
                continue
            try:
                parts.append(as_floats(arg, f"argument {key}"))
            except TypeError as error:
                if isinstance(arg, Operand) or holds_operands(np.asarray(arg)):
                    return None
                raise TypeError(
                    f"{error}; pass numbers singly or as arrays, "
                    f"and list any other argument in static_argnums"
                ) from None
        return parts

    def python(self, args: Sequence[Any], options: dict[str, Any]) -> Any:
        """The function's own body, given lists as arrays just as the trace is."""
        static = resolve(self.static, len(args), "static_argnums")
        args = [
            unflatten(*flatten(arg, f"argument {i}"))
            if isinstance(arg, list | tuple) and i not in static
            else arg
            for i, arg in enumerate(args)
        ]
        return self.function(*args, **options)

    def trace(self, signature: Sequence[Any], has_buffers: bool) -> kernels.Traced:
        *specs, keywords = signature
        if sum(math.prod(spec) for spec in specs if type(spec) is tuple) > MAX_INSTRUCTIONS:
            refuse_size()
        # Nothing outside can differentiate a derivative's arguments, so it need build no graph.
        role = CONSTANT if isinstance(self.function, Derivative) else INPUT
        trace, args, offset = Trace(), [], 0
        with trace.running(reachable(self.function, *specs)):
            for i, spec in enumerate(specs):
                if isinstance(spec, Static):
                    args.append(spec.value)
                    continue
                buffer, start = (f"argument{i}", 0) if has_buffers else ("arguments", offset)
                symbols = [trace.load(buffer, start + k) for k in range(math.prod(spec))]
                args.append(unflatten([leaf(symbol, role) for symbol in symbols], spec))
                offset += len(symbols)
            count = len(args) - len(keywords)
            result = self.function(*args[:count], **dict(zip(keywords, args[count:])))
            outputs, nest = flatten_result(result)
            program = trace.finish([data_of(output) for output in outputs])
        return kernels.Traced(program, nest, dict.fromkeys(trace.parameters))

    def compile(
        self, key: Hashable, trace: Callable[[], kernels.Traced], build: Callable[..., Any]
    ) -> tuple[Callable[..., Any], bool]:
        """The kernel, and whether it reads parameters."""
        with scope.collector_paused():
            traced = trace()
            if traced != trace():
                refuse_change()
            variant = build(traced), bool(traced.parameters)
        for oldest in list(self.variants)[: 1 - MAX_VARIANTS]:
            self.variants.pop(oldest, None)
        self.variants[key] = variant
        return variant


class Jit(Compiled):
    def __init__(self, function: Callable[..., Any], static_argnums: Argnums) -> None:
        super().__init__(function, "jit", static_argnums)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if scope.tracers and scope.tracer():
            return self.python(args, options)
        parts: Sequence[Any] | None = args
        for arg in args:
            if type(arg) is not float and (
                type(arg) is not np.ndarray or arg.dtype is not _FLOAT64
            ):
                parts = None
        if parts is None or options or self.static:
            parts = self.split(args, options)
            if parts is None:
                return self.python(args, options)
        signature, data = _signature(parts, options)
        variant = self.variants.get(signature)
        if variant is None:
            variant = self.compile(
                signature, partial(self.trace, signature, False), kernels.single_kernel
            )
        if variant[1] and scope.this_thread.depth:  # an enclosing grad may want its parameters
            return self.python(args, options)
        return variant[0](data)

    def stages(self, *args: Any, **options: Any) -> Stages:
        """The trace, the optimised program and the LLVM text for arguments like these."""
        parts = self.split(args, options)
        if parts is None:
            raise TypeError("stages needs plain numbers, not Values")
        traced = self.trace(_signature(parts, options)[0], False)
        optimised = optimise(traced.program)
        entry, _ = kernels.single_entry(optimised, len(traced.parameters))
        return Stages(traced.program, optimised, str(entry.module))


def _signature(parts: Sequence[Any], options: dict[str, Any]) -> tuple[tuple[Any, ...], bytes]:
    """What the code depends on, and the numbers that it runs on."""
    signature: list[Any] = []
    data = b""
    for part in parts:
        if type(part) is float:
            signature.append(())
            data += _pack(part)
        elif type(part) is Static:
            signature.append(part)
        else:
            signature.append(part.shape)
            data += part.tobytes()
    signature.append(tuple(options))
    return tuple(signature), data


class Vmap(Compiled):
    def __init__(self, function: Callable[..., Any], in_axes: Any, static_argnums: Argnums) -> None:
        super().__init__(function, "vmap", static_argnums)
        given = in_axes if isinstance(in_axes, tuple | list) else [in_axes]
        if not all(axis is None or isinstance(axis, int | np.integer) for axis in given):
            raise TypeError(f"in_axes must be an integer, None or a tuple of them, got {in_axes!r}")
        self.in_axes = in_axes

    def __call__(self, *args: Any, **options: Any) -> Any:
        axes = self.axes(len(args))
        parts = None if scope.tracers and scope.tracer() else self.split(args, options)
        if parts is None:
            return self.row_by_row(args, options, axes)
        mapped, rows = _rows_first(parts, axes)
        specs = [
            part if isinstance(part, Static) else mapped[i].shape[1:] if i in mapped else part.shape
            for i, part in enumerate(parts)
        ]
        signature = (*specs, tuple(options))
        arrays = {
            f"argument{i}": mapped.get(i, a) for i, a in enumerate(parts) if type(a) is not Static
        }
        variant = self.variants.get(signature)
        if variant is None:
            strides = {f"argument{i}": math.prod(specs[i]) for i in mapped}  # type: ignore[arg-type]
            build = partial(kernels.rows_kernel, inputs=list(arrays), strides=strides)
            variant = self.compile(signature, partial(self.trace, signature, True), build)
        if variant[1] and scope.this_thread.depth:  # an enclosing grad may want its parameters
            return self.row_by_row(args, options, axes)
        return variant[0]([np.ascontiguousarray(array) for array in arrays.values()], rows)

    def axes(self, count: int) -> dict[int, int]:
        """The mapped arguments, by position."""
        axes = self.in_axes if isinstance(self.in_axes, tuple | list) else [self.in_axes] * count
        if len(axes) != count:
            raise ValueError(f"in_axes has {len(axes)} entries for {count} positional argument(s)")
        static = resolve(self.static, count, "static_argnums")
        return {i: axis for i, axis in enumerate(axes) if axis is not None and i not in static}

    def row_by_row(self, args: Sequence[Any], options: dict[str, Any], axes: dict[int, int]) -> Any:
        arrays = [
            unflatten(*flatten(a, f"argument {i}")) if i in axes else a for i, a in enumerate(args)
        ]
        mapped, rows = _rows_first(arrays, axes)
        if not rows:
            raise ValueError("vmap needs at least one row when it runs on Values")
        results = [
            flatten_result(
                self.python(
                    [mapped[i][row] if i in mapped else a for i, a in enumerate(args)], options
                )
            )
            for row in range(rows)
        ]
        start = 0

        def stacked(shape: Shape) -> Any:
            nonlocal start
            part, start = slice(start, start + math.prod(shape)), start + math.prod(shape)
            return unflatten([x for numbers, _ in results for x in numbers[part]], (rows, *shape))

        return results[0][1].fill(stacked)


def _rows_first(args: Sequence[Any], axes: dict[int, int]) -> tuple[dict[int, Any], int]:
    mapped = {}
    for i, axis in axes.items():
        if not -np.ndim(args[i]) <= axis < np.ndim(args[i]):
            raise ValueError(
                f"argument {i} has shape {np.shape(args[i])}, with no axis {axis} to map over: "
                "give it None in in_axes"
            )
        mapped[i] = np.moveaxis(args[i], axis, 0) if axis else args[i]
    lengths = {i: len(array) for i, array in mapped.items()}
    if len(set(lengths.values())) != 1:
        raise ValueError(f"vmap needs mapped arguments of one length; by position, got {lengths}")
    return mapped, max(lengths.values())


def jit(f: Callable[..., Any], static_argnums: Argnums = ()) -> Jit | Vmap:
    """Compile `f` to native code, once for each shape of its arguments.

    Plain numbers and arrays that `f` closes over are constants, as in JAX. Values that it
    closes over are read at each call. Arguments in `static_argnums` reach `f` as they are, and
    each new value compiles anew.
    """
    if isinstance(f, Vmap):  # compiled already, and tracing it would unroll the rows
        return Vmap(f.function, f.in_axes, f.static + positions(static_argnums, "static_argnums"))
    return Jit(f, static_argnums)


def vmap(f: Callable[..., Any], in_axes: Any = 0, static_argnums: Argnums = ()) -> Vmap:
    """Compile `f` to run over many rows, on all vector lanes and cores.

    `in_axes` gives each argument's axis of rows, or None for an argument that all rows share,
    as keyword arguments are. Results have their rows first.
    """
    if isinstance(f, Jit):
        return Vmap(f.function, in_axes, f.static + positions(static_argnums, "static_argnums"))
    return Vmap(f, in_axes, static_argnums)
