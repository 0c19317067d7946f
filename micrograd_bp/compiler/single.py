"""`jit`: a function as native code, for one call at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from micrograd_bp.arrays.nests import Branch, Leaf, Nest, Static, leaves
from micrograd_bp.calculus.derivatives import Argnums
from micrograd_bp.compiler.codegen.entry import generate
from micrograd_bp.compiler.compiled import Arguments, Compiled, as_given, as_input
from micrograd_bp.compiler.functions import Function
from micrograd_bp.compiler.ir.passes import optimised
from micrograd_bp.compiler.ir.program import Program
from micrograd_bp.compiler.runtime.kernels import Kernel, kernel_for
from micrograd_bp.compiler.tracing.parameters import Layout
from micrograd_bp.compiler.tracing.surroundings import Snapshot
from micrograd_bp.control import journal
from micrograd_bp.engine import scope

_ARRAY, _FLOAT64, _INT64 = np.ndarray, np.dtype(np.float64), np.dtype(np.int64)
_NUMBERS = frozenset([float, int, np.float64])


@dataclass(frozen=True)
class Stages:
    """What the compiler makes of a function, to be printed."""

    trace: Program
    optimised: Program
    llvm: str
    source: str  # which loops were kept, and the functions as they were rewritten

    @classmethod
    def of(cls, trace: Callable[[], Program]) -> "Stages":
        with journal.opened() as notes:
            better = optimised(program := trace())
        return cls(program, better, generate(better).text, str(notes))


class Jit(Compiled):
    def __init__(self, function: Callable[..., Any], static_argnums: Argnums, detach: bool) -> None:
        super().__init__(function, "jit", static_argnums, detach)

    def around(self, function: Callable[..., Any], has_vector: bool) -> "Jit":
        """The vector is one more argument, after the first."""
        return Jit(function, [i + (has_vector and i > 0) for i in self.static], self.detach)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if scope.tracers:
            return self.call(args, options)
        signature: list[Any] = []  # the usual arguments take a short way, with a key of its own
        inputs = []
        for arg in (*args, *options.values()) if options else args:
            kind = type(arg)
            if self.static and len(signature) in self.static:
                signature.append(Static(arg))
                continue
            if kind is _ARRAY and (arg.dtype is _FLOAT64 or arg.dtype is _INT64):
                signature.append((arg.shape, arg.dtype is _FLOAT64, arg.flags.num))
            elif kind is float or kind is np.float64:
                signature.append(kind)
            elif kind is int and abs(arg) <= 2**53:
                signature.append(float)
                arg = float(arg)
            elif kind is list and _NUMBERS.issuperset(map(type, arg)):
                signature.append(len(arg))
                arg = np.array(arg, float)
            else:
                return self.call(args, options)
            inputs.append(arg)
        key = (*signature, *options) if options else tuple(signature)
        variant = self.variants.shortcuts.get(key)
        if variant and variant[1]():
            return variant[0](*inputs)
        return self.call(args, options, (key, inputs))

    def call(self, args: tuple[Any, ...], options: dict[str, Any], shortcut: Any = None) -> Any:
        arguments = Arguments(args, options, self.static_positions(args))
        if scope.tracer():
            return self.inside(arguments, {})
        signature = *arguments.nests, *arguments.signature
        inputs = [a if a.dtype.hasobject else as_input(a) for a in arguments.arrays if a.size]
        function = self.variants.get(signature, partial(self.compile, arguments))
        if (
            shortcut
            and len(shortcut[1]) == len(inputs)
            and all(map(_is_ready, shortcut[1], inputs))
        ):
            self.variants.add_shortcut(shortcut[0], signature)
        return function(*inputs)

    def compile(self, arguments: Arguments) -> tuple[Callable[..., Any], Snapshot]:
        found, snapshot = self.trace(arguments, arguments.nests, is_row=False)
        body, layout, nest = found
        if not self.is_linked(arguments, found):
            return _caller(kernel_for(body.program), layout, nest), snapshot
        function = Function(body, self.__name__)

        def call(*inputs: Any) -> Any:
            given = [as_given(np.asarray(x), not np.ndim(x)) for x in inputs]
            return self.linked(function, layout, given, leaves(nest), nest)

        return call, snapshot

    def stages(self, *args: Any, **options: Any) -> Stages:
        """The trace, the optimised program and the LLVM text for arguments like these."""
        arguments = Arguments(args, options, self.static_positions(args))
        if "O" in arguments.kinds:
            raise TypeError("stages needs plain numbers, not Values")
        return Stages.of(
            lambda: self.trace(arguments, arguments.nests, is_row=False)[0].body.program
        )


def _is_ready(given: Any, wanted: Any) -> bool:
    """Whether a kernel could have taken an argument as it was."""
    if type(given) is not _ARRAY:
        return True
    return bool(
        given.ndim
        and given.dtype == wanted.dtype
        and given.flags.c_contiguous
        and given.flags.aligned
    )


def _caller(kernel: Kernel, layout: Layout, nest: Nest) -> Callable[..., Any]:
    """On a tiny program this Python is the whole cost, so it is written out for each result."""
    names: dict[str, Any] = {"run": kernel.run, "empty": np.empty, "current": layout.current}
    arrays: list[str] = []
    count = 0

    def named(x: object) -> str:
        names[name := f"o{len(names)}"] = x
        return name

    def expression(nest: Nest) -> str:
        nonlocal count
        if isinstance(nest, Branch):
            parts = "".join([expression(part) + ", " for part in nest.parts])
            return f"({parts})" if nest.kind is tuple else f"{named(nest.assemble)}([{parts}])"
        if not isinstance(nest, Leaf):
            return named(nest.value)
        if not nest.size:
            return f"{named(nest.build)}([])"
        if nest.shape:
            arrays.append(f"    a{len(arrays)} = empty({nest.shape})\n")
        count += not nest.shape
        text = f"a{len(arrays) - 1}" if nest.shape else f"numbers.item({count - 1})"
        return (
            text
            if nest.kind in (float, np.float64) and not nest.labels
            else f"{named(nest.plain)}({text})"
        )

    result = expression(nest)
    objects = [
        "*inputs",
        *["*current()"] * bool(layout.arrays),
        *(f"a{k}" for k in range(len(arrays))),
    ]
    objects += [f"numbers := empty({count})"] * bool(count)
    exec(
        f"def call(*inputs):\n{''.join(arrays)}    run({', '.join(objects)})\n    return {result}",
        names,
    )
    return names.pop("call")  # type: ignore[no-any-return]
