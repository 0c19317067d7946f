"""Tracing a function only if compiled code would do all that it does."""

import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any, Generic, NoReturn

from micrograd_bp.compiler.tracing.surroundings.outside import watching
from micrograd_bp.compiler.tracing.surroundings.snapshot import Snapshot
from micrograd_bp.compiler.tracing.surroundings.undo import Undo
from micrograd_bp.control import journal
from micrograd_bp.engine import calls, frames, scope
from micrograd_bp.engine.op import Traced
from micrograd_bp.engine.refusals import TraceError, refuse, users_line
from micrograd_bp.engine.scope import Result

_REMEDY = "pass in what changes as an argument, and return what is new"
_COMPILED_CLOCKS = {"Timestamp", "to_datetime", "datetime64"}  # whose reads no profiler sees


def trace_purely(
    trace: Callable[[bool], Result], roots: Mapping[str, object], has_fallback: bool = False
) -> tuple[Result, Snapshot]:
    """The trace and the surroundings that it holds for. On any error, they are put back.

    `trace` is told whether the function needs a watch. For a caller that can run eagerly
    instead, any error in the user's code is a TraceError: plain numbers may not raise it.
    """
    return journal.with_fewer_loops_if_need_be(partial(_tried, trace, roots, has_fallback))


def _tried(
    trace: Callable[[bool], Result], roots: Mapping[str, object], has_fallback: bool
) -> tuple[Result, Snapshot]:
    trial = _Trial(trace, scope.without_collector(partial(Snapshot, roots)))
    try:
        return scope.without_collector(trial.settle)
    except BaseException as error:
        trial.undo(may_rerun=isinstance(error, Exception))
        if has_fallback and _is_users(error, trial.before):
            cause = f"with Values in place of plain numbers, it raised {calls.describe(error)}"
            raise TraceError(f"{cause} ({users_line(error)})") from error
        raise


class _Trial(Generic[Result]):
    def __init__(self, trace: Callable[[bool], Result], before: Snapshot) -> None:
        self.trace, self.before = trace, before
        self.undo = Undo(before, partial(trace, before.needs_watch))

    def settle(self) -> tuple[Result, Snapshot]:
        """What changes in the first run and not in the second is a cache."""
        before = self.before
        first, _ = self.run(before, is_watched=False)
        cached = before.change()
        if not (cached or before.reaches_out):
            return first, before
        after = Snapshot(before.roots) if cached else before
        for name, x in after.values() if cached else ():
            if isinstance(getattr(x, "_number", x), Traced):
                self.blame(f"keeps a traced number in `{name}`")
        second, reads = self.run(after, is_watched=after.reaches_out)
        for what, line in reads:
            _refuse(what, line)
        for place in self.undo.own_changes(after.places):
            self.blame(f"changes `{place.change()}`")
        if first != second:
            if cached:
                self.blame(f"computes something else once it has changed `{cached}`")
            _refuse("computes something else each time it runs")
        return second, after

    def run(self, snapshot: Snapshot, is_watched: bool) -> tuple[Result, list[tuple[str, str]]]:
        for name in snapshot.named_iterators():  # which could not be put back
            _refuse(f"can advance the iterator `{name}`")
        if snapshot.words & {"now", "today"} and snapshot.words & _COMPILED_CLOCKS:
            _refuse("reads the clock")
        if "__subclasses__" in snapshot.words:
            _refuse("lists a class's subclasses")
        work = partial(self.trace, snapshot.needs_watch)
        outcome = watching(work) if is_watched else (work(), [])
        for generator in self.undo.own_changes(snapshot.generators):
            self.blame(f"draws random numbers from `{generator.change()}`")
        return outcome

    def blame(self, what: str) -> NoReturn:
        places, work = self.undo(), partial(self.trace, self.before.needs_watch)
        line = _line_that_changes(work, lambda: any(p.change() for p in places), self.before)
        _refuse(what, line)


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


def repeatable(work: Callable[[], Result], roots: Mapping[str, object]) -> Result:
    """Run the body of a loop or a branch. It runs once here, and any number of times later."""
    before = Snapshot(roots, is_brief=True)
    result = work()
    for source in before.drawn():
        refuse(f"the body of a loop or a branch draws from `{source}`: pass the numbers in")
    for name in before.changed():
        before.restore()
        refuse(
            f"the body of a loop or a branch changes `{name}`, which compiled code would not do: "
            "make it part of the state or of the result",
            _line_that_changes(work, before.change, before),
        )
    return result


def _refuse(what: str, line: str = "") -> NoReturn:
    cause = f"the function {what}, and compiling would freeze one outcome: {_REMEDY}"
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
