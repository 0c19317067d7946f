"""A traced body as something to call on Values."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

from micrograd_bp.compiler.ir.program import Input
from micrograd_bp.compiler.runtime.kernels import Kernel, kernel_for
from micrograd_bp.compiler.tracing.bodies import Body
from micrograd_bp.compiler.tracing.trace import derived, inputs_of
from micrograd_bp.engine.blocks.calls import Given, linked
from micrograd_bp.engine.scope import Opaque


class Function(Opaque):
    def __init__(self, body: Body, name: str) -> None:
        self.body, self.name = body, name
        self.extents = [each.extent for each in inputs_of(body)]
        self.derivatives: dict[Hashable, Function] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self.body, self.name)

    @cached_property
    def kernel(self) -> Kernel:
        return kernel_for(self.body.program)

    def __call__(self, inputs: Sequence[Given], sizes: Sequence[int]) -> list[Given]:
        """The outputs, which have these sizes. They are Values if any input is."""
        lengths = [size for size, extent in zip(sizes, self.body.extents) if extent < 0]
        outputs = self.kernel(*(x.numbers for x in inputs), lengths=lengths)
        has_values = any(x.values for x in inputs)
        return linked(self, inputs, outputs) if has_values else list(map(Given, outputs))

    def derivative(
        self, key: Hashable, function: Callable[..., Any], more: list[int], as_graph: bool
    ) -> "Function":
        """Of a function that takes this one's inputs, and then more of these extents."""
        if (key, as_graph) not in self.derivatives:
            body = derived(function, [*inputs_of(self.body), *map(Input, more)], as_graph)
            self.derivatives[key, as_graph] = Function(body, self.name)
        return self.derivatives[key, as_graph]
