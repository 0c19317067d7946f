"""Running a user's function on Values, so that none of its `except`s can hide a refusal."""

import re
import sys
import traceback
from collections.abc import Callable
from itertools import takewhile
from types import FrameType
from typing import Any

import numpy as np

from micrograd_bp.engine import bytecode, frames, scope
from micrograd_bp.engine.op import Listed, Operand
from micrograd_bp.engine.refusals import COMPLEX, UNSEEN_NAN, refuse, users_line
from micrograd_bp.engine.scope import Call, Result

# How Python, NumPy and SciPy say that they cannot work on Values
_ABOUT_VALUES = re.compile(
    r"\b(Traced|Stored)?Value\b'|type (Traced|Stored)?Value\b|Symbol'|Traced(Array|List)|Labelled'"
    r"|dtype\('O'\)|numpy\.object_|dtype object"
    r"|ufunc .*not support|object arrays|setting single item|as indices must|are valid indices"
)
_AS_ON_FLOATS = re.compile(r"has no len|not iterable|not subscriptable|not callable|unpack")


def run(call: Call, work: Callable[[], Result]) -> Result:
    """Plain `try` and `finally`, since Ctrl-C can come between the halves of a `with`."""
    debugger = sys.gettrace()
    try:
        scope.this_thread.call = call
        try:
            if call.needs_watch:
                sys.settrace(_watcher(call, debugger))
            result = work()
            for check in call.last_checks:
                check()
        except Exception as error:
            judge(call, error)
            raise
        finally:
            if call.needs_watch:
                sys.settrace(debugger)
        judge(call, None)
        return result
    finally:
        scope.this_thread.call = call.outer
        while call.endings and not call.outer:
            call.endings.pop()()


def callee(function: Any) -> Any:
    """For the library's own calls of the user's code: inside a call, it runs rewritten."""
    return Call.callee(function) if scope.this_thread.call else function


def _watcher(call: Call, debugger: Any) -> Any:
    """A trace function that lists the errors which reach a `try` of the user's."""

    def on_call(frame: FrameType, event: str, _: object) -> Any:
        if not frames.is_users(frame, call.home):
            if (
                frame.f_code.co_name == bytecode.SILENT
                and np.asarray(frame.f_locals["x"]).dtype == object
            ):
                refuse(UNSEEN_NAN.format("numpy"))
            return None
        theirs = debugger and debugger(frame, event, None)
        sys.settrace(on_call)  # coverage's tracer puts itself back when it is called
        frame.f_trace_lines = bool(theirs)

        def on_event(frame: FrameType, event: str, detail: Any) -> Any:
            nonlocal theirs
            if event == "exception" and isinstance(detail[1], Exception):
                call.seen.append(detail[1])
            theirs = theirs and theirs(frame, event, detail)
            return on_event

        return on_event

    return on_call


def judge(call: Call, raised: Exception | None, since: tuple[int, int] = (0, 0)) -> None:
    """Raise the refusal that is due, if one is. `since` skips earlier refusals and errors."""
    for refusal in call.refusals[
        since[0] :
    ]:  # NumPy tries conversions, and handles their failure itself
        _name_scipys_function(refusal, call)
        if refusal is raised:
            return
        if any(frames.is_users(frame, call.home) for frame in _frames(refusal)):
            raise refusal
    for error in (*call.seen[since[1] :], raised):
        if error is not None and _is_due_to_values(error, call, is_swallowed=error is not raised):
            _name_scipys_function(error, call)
            if error.__cause__ in call.refusals:
                raise error.__cause__
            refuse(
                f"with Values in place of plain numbers, this raised {describe(error)}. Build "
                "arrays with np.stack, take .to_numpy() of pandas objects, choose with np.where, "
                "list indices in static_argnums, or define the step with mg.primitive",
                users_line(error),
            )


def _name_scipys_function(error: Exception, call: Call) -> None:
    """What it ran into inside would mean nothing to the user."""
    passed = _frames(error)
    inside = list(takewhile(lambda x: not frames.is_users(x, call.home), passed[::-1]))[::-1]
    modules = [str(frame.f_globals.get("__name__")) for frame in inside]
    if not inside or inside == passed or not modules[0].startswith("scipy.") or __name__ in modules:
        return
    k = next((k for k, module in enumerate(modules) if not module.startswith("scipy._lib")), 0)
    part, frame = modules[k].split(".")[1], inside[k]
    owner = type(frame.f_locals["self"]).__name__ if "self" in frame.f_locals else ""
    name = ".".join(filter(None, ["scipy", part, owner.removesuffix("_gen"), frame.f_code.co_name]))
    cause = f"{name} is not known to be right on Values, or was called from code with no source"
    if part == "fft" or name in ("scipy.linalg.eig", "scipy.linalg.eigvals"):
        cause = f"{name} {COMPLEX}"
    elif part == "sparse":
        cause = "a sparse matrix must be constant, and multiplies an array of Values with @"
    refuse(cause, users_line(error))


def is_due_to_values(error: Exception) -> bool:
    call = scope.this_thread.call
    return bool(call and (error in call.refusals or _is_due_to_values(error, call, False)))


def _is_due_to_values(error: Exception, call: Call, is_swallowed: bool) -> bool:
    if isinstance(error, AttributeError) and isinstance(error.obj, Operand | Listed):
        plain = np.float64 if getattr(error.obj, "_is_numpy", False) else float
        kinds = [list] if isinstance(error.obj, Listed) else [plain, int]
        return any(hasattr(kind, str(error.name)) for kind in kinds)
    if error.__cause__ in call.refusals:
        return True
    if not isinstance(error, TypeError | ValueError | IndexError):
        return "'NotImplementedType'" in str(error)  # from pandas, for `series += values`
    libraries = list(takewhile(lambda x: not frames.is_users(x, call.home), _frames(error)[::-1]))
    packages = [frames.package_running(frame) for frame in libraries]
    if packages[:1] == [frames.OURS] and str(error).endswith(")"):  # in our words already
        return False
    if _ABOUT_VALUES.search(str(error)):
        return not _AS_ON_FLOATS.search(str(error))
    held = (x for frame in libraries for x in frame.f_locals.values())
    return is_swallowed and frames.OURS not in packages and any(map(_may_be_values, held))


def _may_be_values(x: object) -> bool:
    return isinstance(x, Operand) or (isinstance(x, np.ndarray) and x.dtype == object)


def _frames(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0].rstrip('.')}"
