"""`scipy.linalg`, with its own parameters and errors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from micrograd_bp.arrays import layouts
from micrograd_bp.arrays.any_array import data, has_ours, real
from micrograd_bp.arrays.linalg import exponential, systems
from micrograd_bp.arrays.linalg.functions import (
    cholesky,
    det,
    for_each,
    inv,
    matrices,
    solve,
    solving,
)
from micrograd_bp.engine.conditions import require
from micrograd_bp.engine.refusals import refuse


def _checked(check_finite: bool, *arrays: Any) -> list[Any]:
    """SciPy's own first step. Its results are column-major."""
    layouts.doubt()
    found = list(map(real, arrays))
    for x in found if check_finite else ():
        require(np.all(np.isfinite(data(x))), ValueError, "array must not contain infs or NaNs")
    return found


def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    def one(a: Any, b: Any) -> Any:
        a = np.where(np.eye(len(a), dtype=bool), 1.0, a) if unit_diagonal else a
        require(np.all(np.diagonal(data(a)) != 0), LinAlgError, "singular matrix")
        return systems.solve_lower(a if lower else a.T, b, (trans in (0, "N")) != bool(lower))

    return solving(one, *_checked(check_finite, a, b))


def _cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return cholesky(np.atleast_2d(*_checked(check_finite, a)), not lower)


def _cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Any, bool]:
    """SciPy leaves the other triangle as it was."""
    factor = _cholesky(a, lower, check_finite=check_finite)
    i, j = np.ogrid[: factor.shape[-1], : factor.shape[-1]]
    return np.where(i >= j if lower else i <= j, factor, real(a)), lower


def _cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    def one(c: Any, b: Any) -> Any:
        c = np.where(lower, c, c.T) if has_ours(lower) else c if lower else c.T
        return systems.solve_lower(c, systems.solve_lower(c, b), True)

    c, lower = c_and_lower[0], np.all(c_and_lower[1])  # for a stack, SciPy gives one for each
    return solving(one, *_checked(check_finite, c, b))


def _solve_as_scipy(
    a: Any, b: Any, lower: bool = False, *, check_finite: bool = True, assume_a: Any = None
) -> Any:
    a, b = _checked(check_finite, a, b)
    if assume_a in ("pos", "positive definite"):
        return _cho_solve((cholesky(a, not lower), lower), b, check_finite=False)
    if assume_a in ("sym", "symmetric"):
        is_read = np.tri(a.shape[-1], dtype=bool)
        return solve(np.where(is_read if lower else is_read.T, a, np.swapaxes(a, -1, -2)), b)
    if assume_a not in (None, "gen", "general"):
        refuse("scipy.linalg.solve on Values takes assume_a of 'gen', 'sym' or 'pos' only")
    return solve(a, b)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "solve_triangular": _solve_triangular,
    "cho_factor": _cho_factor,
    "cho_solve": _cho_solve,
    "cholesky": _cholesky,
    "solve": _solve_as_scipy,
    "inv": lambda a, *, check_finite=True: inv(*_checked(check_finite, a)),
    "det": lambda a, *, check_finite=True: det(*_checked(check_finite, a)),
    "expm": lambda A: for_each(exponential.expm, matrices(np.atleast_2d(*_checked(False, A)))),
}
