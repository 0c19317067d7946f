"""`jit`: a function as native code, for one call at a time."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from micrograd_bp.arrays.nests import Leaf, Static
from micrograd_bp.calculus.derivatives import Argnums
from micrograd_bp.compiler import kernels, links
from micrograd_bp.compiler.compiled import Arguments, Compiled
from micrograd_bp.compiler.ir import Program
from micrograd_bp.compiler.passes import optimise
from micrograd_bp.compiler.surroundings import Snapshot
from micrograd_bp.engine import scope

_FLOAT64, _pack = np.dtype(np.float64), struct.Struct("d").pack
_NUMBERS = {float: Leaf((), float), int: Leaf((), float), np.float64: Leaf(())}


@dataclass(frozen=True)
class Stages:
    """What the compiler makes of a function, to be printed."""

    trace: Program
    optimised: Program
    llvm: str


class Jit(Compiled):
    def __init__(self, function: Callable[..., Any], static_argnums: Argnums, detach: bool) -> None:
        super().__init__(function, "jit", static_argnums, detach)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if scope.tracers or (self.detach and self.is_inner()):
            return self.call(args, options)
        signature: list[Any] = []  # the usual arguments take a short way to the same key
        data = b""
        for arg in (*args, *options.values()) if options else args:
            kind = type(arg)
            if self.static and len(signature) in self.static:
                signature.append(Static(arg))
            elif kind is np.ndarray and arg.dtype is _FLOAT64:
                signature.append((arg.shape, np.float64, None))
                data += arg.tobytes()
            elif kind in _NUMBERS and (kind is not int or abs(arg) <= 2**53):
                signature.append(_NUMBERS[kind])
                data += _pack(arg)
            elif kind is list and _NUMBERS.keys() >= set(map(type, arg)):
                signature.append(((len(arg),), np.float64, None))
                data += struct.pack(f"{len(arg)}d", *arg)
            else:
                return self.call(args, options)
        signature += options
        variant = self.variants.entries.get(tuple(signature))
        return variant[0](data) if variant and variant[1].holds() else self.call(args, options)

    def call(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        arguments = Arguments(args, options, self.static_positions(args))
        if arguments.has_values or self.is_inner():
            return self.python(arguments)
        signature = *arguments.nests, *arguments.keywords
        data = b"".join([a.tobytes() for flat in arguments.flats.values() for a in flat.arrays])
        return self.variants.get(signature, partial(self.compile, arguments))(data)

    def compile(self, arguments: Arguments) -> tuple[Callable[[bytes], Any], Snapshot]:
        traced, snapshot = self.trace(arguments, arguments.nests, has_buffers=False)
        kernel = self.kernel(kernels.single_kernel, traced, len(traced.parameters))
        parameters, graph, nest = traced.parameters, traced.graph, traced.nest
        if not parameters:
            return kernel, snapshot
        if graph is None:
            return lambda data: kernel(kernels.packed(parameters) + data), snapshot

        def call(data: bytes) -> Any:
            numbers = kernels.packed(parameters)
            buffers = {"parameters": np.frombuffer(numbers), "arguments": np.frombuffer(data)}
            replay = links.Replay(graph, traced.program, buffers)
            return links.linked(kernel(numbers + data), nest, [replay], has_rows=False)

        return call, snapshot

    def stages(self, *args: Any, **options: Any) -> Stages:
        """The trace, the optimised program and the LLVM text for arguments like these."""
        arguments = Arguments(args, options, self.static_positions(args))
        if arguments.has_values:
            raise TypeError("stages needs plain numbers, not Values")
        traced, _ = self.trace(arguments, arguments.nests, has_buffers=False)
        optimised = optimise(traced.program)
        entry, _ = kernels.single_entry(optimised, len(traced.parameters))
        return Stages(traced.program, optimised, str(entry.module))
