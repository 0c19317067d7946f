"""Matching the arguments of a NumPy call to the parameters of our version of it."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from micrograd_bp.arrays import functions


@cache
def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # before NumPy 2.4, functions written in C have no signature
        return {}


def by_name(function: Any, args: Any, options: Any) -> tuple[list[Any], dict[str, Any]]:
    """Required arguments by position, and optional ones by name unless they are the default."""
    required, optional, parameters = list(args), dict(options), parameters_of(function)
    if len(args) == 1 and not options:
        return required, optional
    for i, (name, parameter) in enumerate(parameters.items()):
        if parameter.kind is parameter.VAR_POSITIONAL:
            required += args[len(required) :]
            break
        if parameter.default is parameter.empty:
            required += [optional.pop(name)] if name in optional else []
        elif i < len(args) and parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            optional[name], required = args[i], required[:i]
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    return required, {k: x for k, x in optional.items() if x is not defaults.get(k, ...)}


def has_parameters(function: Callable[..., Any], keywords: Iterable[str]) -> bool:
    own = parameters_of(function)
    return all(key in own or ("options" in own and key in functions.KEYWORDS) for key in keywords)


def takes(name: str, keyword: str) -> bool:
    if name in ("apply_along_axis", "piecewise"):  # they hand it on to the user's function
        return True
    ours = functions.OURS.get(name)
    return has_parameters(ours, [keyword]) if ours else keyword in functions.KEYWORDS
