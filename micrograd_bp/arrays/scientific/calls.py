"""Which of SciPy's functions and methods have a version for Values."""

import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from micrograd_bp.arrays.any_array import has_ours, real
from micrograd_bp.arrays.scientific import distributions, linalg, sparse, special
from micrograd_bp.engine.refusals import refuse

FUNCTIONS = {"linalg": linalg.FUNCTIONS, "special": special.FUNCTIONS}


def substitute(f: Any) -> Callable[..., Any] | None:
    """For a function, an object or a method of an object, if it is SciPy's."""
    owner, method = (f.__self__, f.__name__) if type(f) is MethodType else (f, "__call__")
    module = str((owner if type(owner) is FunctionType else type(owner)).__module__)
    if not module.startswith("scipy."):
        return None
    part = module.split(".")[1]
    if type(f) is FunctionType:
        ours = FUNCTIONS.get(part, {}).get(f.__name__)
        return ours and partial(_if_ours, f, partial(_by_keywords, f.__name__, ours))
    if part == "sparse" and method == "dot" and sparse.is_sparse(owner):
        return partial(sparse.matmul, owner)
    ours = _of_distribution(owner, method) if part == "stats" else None
    return ours and partial(_if_ours, f, ours)


def _of_distribution(owner: Any, method: str) -> Callable[..., Any] | None:
    name, _, kind = type(getattr(owner, "dist", owner)).__name__.rpartition("_")
    is_known = name in distributions.FAMILIES or name in distributions.MULTIVARIATE
    if not is_known or not type(getattr(owner, "dist", owner)).__module__.startswith("scipy."):
        return None
    if method == "__call__" and kind == "gen" and not hasattr(owner, "dist"):
        return partial(distributions.Frozen, name)
    if method not in distributions.methods(name):
        return None
    if kind == "gen" and not hasattr(owner, "dist"):
        return partial(distributions.unfrozen, name, method)
    return lambda *args, **options: getattr(_thawed(name, owner), method)(*args, **options)


def _thawed(name: str, frozen: Any) -> distributions.Frozen:
    if hasattr(frozen, "dist"):
        return distributions.Frozen(name, *frozen.args, **frozen.kwds)
    fields = ("alpha",) if name == "dirichlet" else ("mean", "cov_object")
    return distributions.Frozen(name, *(getattr(frozen, key) for key in fields))


def _if_ours(original: Any, ours: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    return (ours if has_ours([*args, *options.values()]) else original)(*args, **options)


def _by_keywords(name: str, ours: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    try:
        inspect.signature(ours).bind(*args, **options)
    except TypeError as error:
        refuse(f"on Values, SciPy's {name} {error}")
    return ours(*args, **options)


def with_arrays(f: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that would hand over to an array of Values, but not to a list of them."""

    def converted(k: int, x: Any) -> Any:
        is_given = type(x) in (list, tuple) or (type(x) is np.ndarray and not k)  # not an `out`
        return real(x) if is_given and has_ours(x) else x

    return lambda *args, **options: f(*map(converted, range(len(args)), args), **options)
