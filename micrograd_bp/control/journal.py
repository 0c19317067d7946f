"""What became of the user's functions and loops in a trace, and tracing again with fewer kept."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from micrograd_bp.engine.refusals import TraceError, refuse, users_line
from micrograd_bp.engine.scope import Result

_TOO_DEEP = "the function goes on calling itself under a traced condition: write it as a loop"
_current: ContextVar["Journal | None"] = ContextVar("journal", default=None)


class Journal:
    """Loops go by their place: a file and a line."""

    def __init__(self) -> None:
        self.functions: dict[str, Any] = {}  # the tree of each, if it was rewritten
        self.loops: dict[str, str] = {}
        self.suspects: dict[str, None] = {}  # kept loops that turned plain things into traced ones
        self.banned: dict[str, str] = {}  # with the reason
        self.is_too_long = False  # a loop could be neither kept nor unrolled
        self.is_shallow = False  # blocks are not functions, which spares Python's stack

    def __str__(self) -> str:
        lines = [f"# The loop at {place} {fate}." for place, fate in self.loops.items()]
        for place, tree in self.functions.items():
            lines += [f"\n# {place}", ast.unparse(tree) if tree else "# It is traced as it is."]
        return "\n".join(lines).strip()


def current() -> Journal:
    return _current.get() or Journal()


@contextmanager
def opened() -> Iterator[Journal]:
    token = _current.set(journal := current())
    try:
        yield journal
    finally:
        _current.reset(token)


def with_fewer_loops_if_need_be(trace: Callable[[], Result]) -> Result:
    """Keeping a loop makes its counts and tables traced, and later code may need them plain."""
    failure = None
    with opened() as journal:
        while True:
            try:
                return trace()
            except Exception as error:
                if failure and journal.is_too_long:
                    break
                if journal.is_shallow and isinstance(error, TraceError):
                    refuse(_TOO_DEEP, users_line(error), is_compiling=True)
                if _ran_out_of_stack(error) and not journal.is_shallow:
                    journal.is_shallow = True
                elif journal.suspects:
                    journal.banned[journal.suspects.popitem()[0]] = f"later, {error}"
                else:
                    raise
                failure, journal.suspects, journal.loops, journal.is_too_long = error, {}, {}, False
    raise failure


def _ran_out_of_stack(error: BaseException | None) -> bool:
    while error and not isinstance(error, RecursionError):
        error = error.__context__
    return error is not None
