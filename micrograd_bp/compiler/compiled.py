"""What `jit` and `vmap` share: reading arguments, tracing, and giving results their form."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from micrograd_bp.arrays import pieces
from micrograd_bp.arrays.nests import (
    KEPT_IN_RESULTS,
    SETTINGS,
    Flat,
    Leaf,
    Nest,
    Static,
    note_ragged,
    statics,
)
from micrograd_bp.arrays.value_array import adopted
from micrograd_bp.arrays.whole.array import is_large
from micrograd_bp.calculus.derivatives import Argnums, Derivative
from micrograd_bp.calculus.transform import Transform, positions, resolve
from micrograd_bp.compiler.functions import Function
from micrograd_bp.compiler.tracing.parameters import Layout
from micrograd_bp.compiler.tracing.surroundings import (
    Snapshot,
    Variants,
    leaving_unchanged,
    trace_purely,
)
from micrograd_bp.compiler.tracing.trace import Trace, Traced, traced
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.blocks.calls import Given
from micrograd_bp.engine.calls import callee
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.value import CONSTANT, INPUT

MAX_VARIANTS = 128  # kept for each function; the oldest makes room


class Arguments:
    """Those of one call, positional and then by keyword. A static one has no Flat."""

    def __init__(self, args: Sequence[Any], options: dict[str, Any], static: Sequence[int]) -> None:
        self.given, self.keywords = [*args, *options.values()], tuple(options)
        self.names = [f"argument {key}" for key in (*range(len(args)), *options)]
        self.flats: dict[int, Flat] = {}
        self.is_row_major = True
        for i, arg in enumerate(self.given):
            is_text = type(arg) is str and i < len(args)  # more likely a slip than a setting
            if i not in static and (is_text or not Flat.is_static(arg, SETTINGS)):
                try:
                    self.flats[i] = Flat(arg, self.names[i], keeps_integers=is_large)
                except TypeError as error:
                    hint = "list an argument that is not numbers in static_argnums"
                    raise type(error)(f"{error}; {hint}") from None
                self.is_row_major &= self.flats[i].is_row_major
        self.nests: list[Nest] = [
            self.flats[i].nest if i in self.flats else Static(arg)
            for i, arg in enumerate(self.given)
        ]

    @property
    def arrays(self) -> list[Any]:
        return [array for flat in self.flats.values() for array in flat.arrays]

    @property
    def kinds(self) -> str:
        """For each array, whether it holds floats, integers or Values."""
        return "".join([array.dtype.kind for array in self.arrays])

    @property
    def signature(self) -> tuple[Any, ...]:
        """What a trace depends on, besides the nests."""
        return *self.keywords, self.kinds, self.is_row_major

    def call(self, function: Callable[..., Any], args: Sequence[Any], copied: Iterable[int]) -> Any:
        """Call on these in place of the given ones, some of which are copies."""
        count = len(args) - len(self.keywords)
        work = partial(callee(function), *args[:count], **dict(zip(self.keywords, args[count:])))
        copies = {self.names[i]: args[i] for i in copied if not np.isscalar(args[i])}
        try:
            return leaving_unchanged(work, copies) if copies else work()
        except Exception as error:
            note_ragged(error, list(self.flats.values()))
            raise


class Compiled(Transform):
    kept: tuple[Any, ...] = KEPT_IN_RESULTS

    def __init__(
        self, function: Callable[..., Any], name: str, static_argnums: Argnums, detach: bool
    ) -> None:
        super().__init__(function, name)
        self.static, self.detach = positions(static_argnums, "static_argnums"), detach
        self.variants = Variants(MAX_VARIANTS)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, variants=Variants(MAX_VARIANTS))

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

    def inside(self, arguments: Arguments, rows: dict[int, Any]) -> Any:
        """In another function's trace, just run: on lists as arrays, as in one's own."""
        copied = dict(rows)
        for i, flat in arguments.flats.items():
            if flat.has_lists and i not in rows:
                copied[i] = pieces.rebuilt(flat.nest, pieces.of(flat))
        args = [copied.get(i, arg) for i, arg in enumerate(arguments.given)]
        return arguments.call(self.function, args, copied)

    def trace(
        self, arguments: Arguments, nests: Sequence[Nest], is_row: bool
    ) -> tuple[Traced, Snapshot]:
        """Each number and each array that is not empty is an input, and likewise an output."""
        roots: dict[str, object] = {"the function": self.function}
        for i, (name, nest) in enumerate(zip(arguments.names, nests)):
            is_self = i == 0 and isinstance(arguments.given[0], self.owners)
            roots["self" if is_self else name] = (
                nest.value if type(nest) is Static else statics(nest)
            )
        has_values = "O" in arguments.kinds
        # Nothing outside can differentiate a derivative's arguments, so it need build no graph.
        role = CONSTANT if isinstance(self.function, Derivative) and not has_values else INPUT
        keeps_graph = True if has_values else False if self.detach else None

        def run(trace: Trace) -> tuple[list[Scalar], Nest]:
            trace.is_parallel, kinds = is_row, iter(arguments.kinds)
            trace.call.doubts_layouts = not arguments.is_row_major

            def stand_in(leaf: Leaf) -> Any:
                is_integer = next(kinds) == "i"
                if not leaf.size:
                    return leaf.build([])
                whole = trace.symbol(
                    leaf.size if leaf.shape else NUMBER, is_integer and bool(leaf.shape)
                )
                spots = range(leaf.size) if leaf.shape and not is_large(leaf.size) else [None]
                nodes = [trace.argument(whole, position) for position in spots]
                for node in nodes:
                    node._rule = role
                return pieces.built(leaf, nodes)

            args = [nest.fill(stand_in) for nest in nests]
            flat = self.flatten(arguments.call(self.function, args, list(arguments.flats)))
            return pieces.wholes(flat), flat.nest

        return trace_purely(partial(traced, run, self.function, keeps_graph), roots)

    def flatten(self, result: Any) -> Flat:
        return Flat(result, "the function's result", self.kept, is_result=True, keeps_integers=bool)

    def is_linked(self, arguments: Arguments, found: Traced) -> bool:
        """Whether the result is made of Values."""
        n = found.body.program.inputs
        return "O" in arguments.kinds or found.body.reads(range(n - len(found.layout.arrays), n))

    def linked(
        self,
        function: Function,
        layout: Layout,
        inputs: list[Given],
        shapes: Sequence[Leaf],
        nest: Nest,
    ) -> Any:
        """The result of a call in which Values take part."""
        for array, numbers in zip(layout.arrays, layout.current()):
            inputs.append(
                Given(numbers) if self.detach else Given(numbers, array.values, array.positions)
            )
        outputs, given = iter(function(inputs, [x.size for x in shapes if x.size])), iter(shapes)

        def result(_: Leaf) -> Any:
            leaf = next(given)
            if not leaf.size:
                return leaf.build([])
            output = next(outputs)
            if leaf.is_boolean or leaf.kind is int:
                return leaf.plain(output.numbers)
            return leaf.build(output.items(), adopted)

        return nest.fill(result)


def as_given(array: Any, is_number: bool) -> Given:
    if array.dtype.hasobject:
        return Given.of(array.ravel().tolist(), is_number)
    return Given(as_input(array) if is_number else as_input(array).reshape(-1))


def as_input(array: Any) -> Any:
    if not array.ndim:
        return float(array)
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()
