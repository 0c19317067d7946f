"""Whose code is this: the user's, a library's or ours?"""

import os
import site
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import FrameType
from typing import Any

OURS, FOLDER = "micrograd_bp", os.path.dirname(os.path.dirname(__file__)) + os.sep
_OF_SCIPY = ("scipy.linalg", "scipy.special", "scipy.stats")  # we have our own versions


@cache
def is_installed(filename: str) -> bool:
    """Whether a file is part of Python, of an installed package or of this library."""
    folders = [*site.getsitepackages(), site.getusersitepackages(), os.path.dirname(os.__file__)]
    return filename.startswith(("<frozen", FOLDER, *(folder + os.sep for folder in folders))) or (
        "site-packages" in filename.split(os.sep)
    )


def package_of(module_name: object) -> str:
    return str(module_name).partition(".")[0]


@cache
def is_library(module_name: object, home: str = "") -> bool:
    """Installed, and not `home`: the package that the user's function belongs to."""
    if not isinstance(module_name, str | None):  # Cython's own types have no name for it
        return True
    if package_of(module_name) in (home, "__main__"):
        return False
    module = sys.modules.get(str(module_name))
    filename = getattr(module, "__file__", None)
    return is_installed(filename) if filename else module_name in sys.builtin_module_names


def home_of(function: Any) -> str:
    while inner := function.func if type(function) is partial else wrapped(function):
        function = inner
    package = package_of(module := str(getattr(function, "__module__", "")))
    is_known = package in (OURS, "numpy") or module.startswith(_OF_SCIPY)
    return "" if is_known or package in sys.stdlib_module_names else package


def wrapped(function: object) -> Any:
    return getattr(function, "__dict__", {}).get("__wrapped__")


def package_running(frame: FrameType) -> str:
    return package_of(frame.f_globals.get("__name__"))


def is_users(frame: FrameType, home: str) -> bool:
    filename, package = frame.f_code.co_filename, package_running(frame)
    if filename == "<string>":  # also what dataclasses and named tuples generate
        return not (
            package.startswith("namedtuple_") or is_library(frame.f_globals.get("__name__"), home)
        )
    return not is_installed(filename) or package == home


def stack() -> Iterator[FrameType]:
    """The caller's frame, and then each that waits for it."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def reported(message: Callable[[], Any]) -> Any:
    """What the rewrite puts around a `print` or a `raise`, whose text no result depends on."""
    return message()


def keeps_text() -> bool:
    """Whether the text that is being made may be for more than a message."""
    return all(frame.f_code is not reported.__code__ for frame in stack())


def warn_caller(message: str, category: type[Warning] = RuntimeWarning) -> None:
    ours = [package_running(frame) == OURS for frame in list(stack())]
    warnings.warn(message, category, stacklevel=[*ours, False].index(False) + 1)
