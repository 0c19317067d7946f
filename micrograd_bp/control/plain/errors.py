"""An error that a branch raised while it was traced, to be raised when a call gets there."""

import ast
import dis
import linecache
import traceback
from typing import Any, NoReturn

import numpy as np

from micrograd_bp.engine import calls, frames, scope
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.op import Listed, Operand
from micrograd_bp.engine.refusals import TraceError, refuse, users_line

_AS_ON_NUMBERS = (LookupError, ArithmeticError, ValueError, NameError)


class Deferred(scope.Opaque):
    def __init__(self, error: Exception, place: tuple[str, int, str]) -> None:
        self.kind, self.place = type(error), place
        is_text = list(map(type, error.args)) == [str] or any(map(_is_traced, error.args))
        self.args = None if is_text else error.args
        self.attributes = {key: x for key, x in vars(error).items() if not _is_traced(x)}
        self.key = id(self.kind), place, repr(self.args), repr(self.attributes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Deferred) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __call__(self, message: str) -> NoReturn:
        """From the user's own line."""
        error = self.kind.__new__(self.kind)
        error.args = (message,) if self.args is None else self.args
        vars(error).update(self.attributes)
        filename, line, name = self.place
        tree = ast.increment_lineno(ast.parse("raise error"), line - 1)
        for node in ast.walk(tree):
            node.col_offset = node.end_col_offset = -1  # type: ignore[attr-defined]
        exec(compile(tree, filename, "exec").replace(co_name=name), {"error": error})
        raise AssertionError


def _is_traced(x: Any) -> bool:
    return isinstance(x, Operand | Listed) or (isinstance(x, np.ndarray) and x.dtype == object)


def defer(error: Exception) -> None:
    """Write it into the trace, if plain numbers would raise it too. Otherwise refuse."""
    if isinstance(error, TraceError | RecursionError):
        raise error
    home = getattr(scope.this_thread.call, "home", "")
    passed = list(traceback.walk_tb(error.__traceback__))
    users = [(frame, line) for frame, line in passed if frames.is_users(frame, home)]
    last = passed[-1][0]
    is_raised = last is users[-1][0] if users else False
    is_raised = is_raised and any(
        step.opname == "RAISE_VARARGS" and step.positions.lineno == users[-1][1]  # type: ignore[union-attr]
        for step in dis.get_instructions(last.f_code)
    )
    if not (is_raised or isinstance(error, _AS_ON_NUMBERS)):
        refuse(f"under a traced condition, this raised {calls.describe(error)}", users_line(error))
    frame, line = (users or passed)[-1]
    deferred = Deferred(error, (frame.f_code.co_filename, line, frame.f_code.co_name))
    text = error.args[0] if list(map(type, error.args)) == [str] else frames.reported(error.__str__)
    tracer().require(0.0, deferred, text)


def quoted(place: str) -> str:
    filename, _, line = place.rpartition(", line ")
    return f"`{linecache.getline(filename, int(line)).strip():.80}`"
