"""The two public transforms, and what each makes of the other."""

from collections.abc import Callable
from typing import Any

from micrograd_bp.calculus.derivatives import Argnums
from micrograd_bp.calculus.transform import positions
from micrograd_bp.compiler.rows import Vmap
from micrograd_bp.compiler.single import Jit


def jit(f: Callable[..., Any], static_argnums: Argnums = (), *, detach: bool = False) -> Jit | Vmap:
    """Compile `f` to native code, for each layout of its arguments and again if what it reads
    from outside has changed.

    Arguments in `static_argnums` reach `f` as they are, and each new value compiles anew. A
    result that depends on a Value from outside is made of Values, unless `detach` is true.
    """
    if isinstance(f, Vmap):  # compiled already, for any number of rows
        static = f.static + positions(static_argnums, "static_argnums")
        return Vmap(f.function, f.in_axes, static, detach)
    return Jit(f, static_argnums, detach)


def vmap(
    f: Callable[..., Any], in_axes: Any = 0, static_argnums: Argnums = (), *, detach: bool = False
) -> Vmap:
    """Compile `f` to run over many rows, on all vector lanes and cores.

    `in_axes` gives each argument's axis of rows, or None for an argument that all rows share,
    as keyword arguments are. Results have their rows first. The rest is as for `jit`.
    """
    if isinstance(f, Jit):
        static = f.static + positions(static_argnums, "static_argnums")
        return Vmap(f.function, in_axes, static, detach)
    return Vmap(f, in_axes, static_argnums, detach)
