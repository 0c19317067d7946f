"""Tracing a function only if compiled code would do all that it does."""

import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import FrameType
from typing import Any, NoReturn

from micrograd_bp.compiler.surroundings.outside import watching
from micrograd_bp.compiler.surroundings.snapshot import Snapshot
from micrograd_bp.compiler.symbols import REMEDIES
from micrograd_bp.engine import calls, frames, scope
from micrograd_bp.engine.op import Traced
from micrograd_bp.engine.refusals import TraceError, refuse, users_line
from micrograd_bp.engine.scope import Result


def trace_purely(
    trace: Callable[[bool], Result], roots: Mapping[str, object], has_fallback: bool = False
) -> tuple[Result, Snapshot]:
    """The trace and the surroundings that it holds for. On any error, they are put back.

    `trace` is told whether the function has an `except`. For a caller that can run eagerly
    instead, any error in the user's code is a TraceError: plain numbers may not raise it.
    """
    before = Snapshot(roots)
    try:
        return scope.without_collector(lambda: _settled(trace, before))
    except BaseException as error:
        before.restore()
        if has_fallback and _is_users(error, before):
            cause = f"with Values in place of plain numbers, it raised {calls.describe(error)}"
            raise TraceError(f"{cause} ({users_line(error)})") from error
        raise


def _settled(trace: Callable[[bool], Result], before: Snapshot) -> tuple[Result, Snapshot]:
    """What changes in the first run and not in the second is a cache."""

    def run(snapshot: Snapshot) -> tuple[Result, list[tuple[str, str]]]:
        for name in snapshot.iterators:
            if "." not in name or name.rpartition(".")[2].partition("[")[0] in snapshot.words:
                _refuse(f"can advance the iterator `{name}`")
        if not snapshot.reaches_out:
            return trace(snapshot.can_catch), []
        return watching(lambda: trace(snapshot.can_catch))

    def blame(what: str, change: Callable[[], object]) -> NoReturn:
        before.restore()
        _refuse(what, _line_that_changes(lambda: trace(before.can_catch), change, before))

    first, _ = run(before)
    _require_no_draw(before, blame)
    cached = before.change()
    if not (cached or before.reaches_out):
        return first, before
    after = Snapshot(before.roots) if cached else before
    for name, x in after.values() if cached else ():
        if isinstance(getattr(x, "_number", x), Traced):
            blame(f"keeps a traced number in `{name}`", before.change)
    second, reads = run(after)
    _require_no_draw(after, blame)
    for what, line in reads:
        _refuse(what, line)
    if changed := after.change():
        blame(f"changes `{changed}`", before.change)
    if first != second:
        if cached:
            blame(f"computes something else once it has changed `{cached}`", before.change)
        _refuse("computes something else each time it runs")
    return second, after


def _require_no_draw(snapshot: Snapshot, blame: Callable[[str, Any], NoReturn]) -> None:
    for generator in snapshot.generators:
        if name := generator.change():
            generator.restore()
            blame(f"draws random numbers from `{name}`", generator.change)


def leaving_unchanged(work: Callable[[], Result], arguments: Mapping[str, object]) -> Result:
    """Run a function on stand-ins for its arguments; a change to those would be lost."""
    before = Snapshot(arguments)
    result = work()
    if name := before.change():
        before.restore()
        refuse(
            f"the function changes {name} in place, which the caller would not see: work on a "
            "copy, and return the new numbers",
            _line_that_changes(work, before.change, before),
            is_compiling=True,
        )
    return result


def _refuse(what: str, line: str = "") -> NoReturn:
    cause = f"the function {what}, and compiling would freeze one outcome. {REMEDIES}"
    refuse(cause, line, is_compiling=True)


def _is_users_frame(frame: FrameType, snapshot: Snapshot) -> bool:
    return any(frames.is_users(frame, home) for home in snapshot.homes | {""})


def _is_users(error: BaseException, snapshot: Snapshot) -> bool:
    """Whether an error came through the user's code, and from anywhere but the compiler."""
    passed = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_compilers = passed[-1].f_globals.get("__name__", "").startswith("micrograd_bp.compiler")
    return (
        isinstance(error, Exception)
        and not (is_compilers or isinstance(error, TraceError))
        and any(_is_users_frame(frame, snapshot) for frame in passed)
    )


def _line_that_changes(
    work: Callable[[], object], change: Callable[[], object], snapshot: Snapshot
) -> str:
    """Run once more, and look for the change after each of the user's lines."""
    line, is_found, debugger = "", False, sys.gettrace()

    def on_event(frame: FrameType, event: str, _: object) -> Any:
        nonlocal line, is_found
        if is_found or not _is_users_frame(frame, snapshot):
            return None
        is_found = bool(line and change())
        if not is_found:
            waiting = (f for f in frames.stack() if f is not frame or event != "return")
            users = next((f for f in waiting if _is_users_frame(f, snapshot)), frame)
            line = f"{users.f_code.co_filename}, line {users.f_lineno}"
        return on_event

    try:
        sys.settrace(on_event)
        with suppress(Exception):
            work()
    finally:
        sys.settrace(debugger)
    return line
