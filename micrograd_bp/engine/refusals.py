"""Refusing what is not known to be right, with the cause and the user's line."""

import dis
import sys
import traceback
from itertools import chain
from typing import NoReturn

from micrograd_bp.engine import frames, scope


class TraceError(TypeError):
    """The function does something that compiled code could not repeat on other numbers."""


def refuse(cause: str, place: str = "", is_compiling: bool = False) -> NoReturn:
    """The call in progress remembers the error, in case the user's `except` swallows it."""
    is_tracing, call = scope.tracer() is not None, scope.this_thread.call
    error = (TraceError if is_tracing or is_compiling else TypeError)(
        f"{cause} ({place or users_line()})"
    )
    while call:
        call.refusals.append(error)
        call = call.outer if is_tracing else None
    raise error


def withdraw(refusal: TypeError) -> None:
    """For one that is about to be put in other words."""
    call = scope.this_thread.call
    while call:
        call.refusals[:] = [each for each in call.refusals if each is not refusal]
        call = call.outer


def users_line(error: BaseException | None = None) -> str:
    """The innermost line of the user's that is running, or that an error has come through."""
    lines = list(traceback.walk_tb(error and error.__traceback__))[::-1]  # type: ignore[arg-type]
    home = getattr(scope.this_thread.call, "home", "")
    # Not in a list, where this frame would keep itself and its callers' variables alive.
    for frame, line in chain(lines, ((frame, frame.f_lineno) for frame in frames.stack())):  # noqa: B007
        if frames.is_users(frame, home):
            break
    return f"{frame.f_code.co_filename}, line {line}"


COMPLEX = "needs complex numbers, and Values are real"
_ORDERING = {"maximum", "minimum", "fmax", "fmin", "sign", "argmax", "argmin", "argsort"}
UNSEEN_NAN = (
    "{} cannot see a NaN among Values in its own array of objects: make arrays with np.stack, not "
    "np.array or np.asarray, and compute on whole pandas columns, kept in variables"
)


def refuse_nan_in_comparison() -> None:
    """Call from `compare`. A library that orders objects takes a NaN for a number."""
    caller, call = sys._getframe(3), scope.this_thread.call
    if call is None:
        return
    if (library := frames.package_running(caller)) in ("numpy", "pandas"):
        refuse(UNSEEN_NAN.format(library))
    # NumPy's compiled functions have no frame: the user's is then in a call, not a comparison.
    code = caller.f_code
    is_call = "CALL" in dis.opname[code.co_code[caller.f_lasti]]
    if is_call and frames.is_users(caller, call.home) and _ORDERING.intersection(code.co_names):
        refuse(UNSEEN_NAN.format("numpy"))


def refuse_nan_in_pandas() -> None:
    """pandas would not know that the Value is missing, and so would not skip it."""
    if scope.this_thread.call and "pandas" in map(frames.package_running, frames.stack()):
        refuse(UNSEEN_NAN.format("pandas"))
