"""Users' inputs and targets as checked float64 matrices, a sample per row."""

from typing import Any

import numpy as np

from micrograd_bp.arrays import as_floats
from micrograd_bp.engine.op import Floats
from micrograd_bp.nn.memory import Names, are_default, input_names

_FLOAT64 = np.dtype(np.float64)


def by_name(table: Any, names: Names, what: str) -> Any:
    """A DataFrame's columns, or the entries of a Series that is one row, in the model's order."""
    if names and isinstance(table, list | tuple) and table and hasattr(table[0], "axes"):
        return [by_name(row, names, what) for row in table]
    is_row = hasattr(table, "axes") and table.ndim == 1 and len(table) == len(names or ()) > 1
    labels = table.index if is_row else getattr(table, "columns", None)
    if names is None or labels is None or (given := tuple(map(str, labels))) == names:
        return table
    if missing := [name for name in names if name not in given]:
        if are_default(given) or are_default(names):
            return table
        raise ValueError(
            f"{what} lacks the model's column {', '.join(map(repr, missing))}; "
            "to go by position, pass .to_numpy()"
        )
    if twice := [name for name in names if given.count(name) > 1 or names.count(name) > 1]:
        raise ValueError(
            f"the name {twice[0]!r} is not unique, so it cannot find a column of {what}"
        )
    found = dict(zip(given, labels))
    return table[[found[name] for name in names]]


def as_inputs(X: Any, model: object, name: str = "X", check: bool = True) -> Floats:
    """A vector is one row, or one column for a model with a single input."""
    rows, width = X, getattr(model, "n_inputs", None)
    if type(X) is not np.ndarray or X.dtype is not _FLOAT64:
        rows = as_floats(by_name(X, input_names(model), name), name)
    if rows.ndim < 2 and width and (width == 1 or rows.size in (0, width)):
        rows = rows.reshape(-1, width)
    if rows.ndim != 2:
        wanted = f"(rows, {width or 'inputs'})"
        raise ValueError(f"{name} must have a sample per row, shape {wanted}; got {rows.shape}")
    if width and rows.shape[1] != width:
        raise ValueError(f"the model takes {width} inputs, but {name} has {rows.shape[1]} columns")
    return np.ascontiguousarray(require_finite(rows, name) if check else rows)


def as_targets(T: Any, n_rows: int, n_outputs: int, name: str = "T") -> Floats:
    """Rows, a vector for one output, or class indices, which become one-hot rows."""
    try:
        targets = np.atleast_1d(as_floats(T, name))
    except TypeError as error:
        hint = "turn class names into indices with np.unique(names, return_inverse=True)"
        raise TypeError(f"{error}; {hint}") from None
    if n_rows == 1 and targets.shape == (n_outputs,):
        targets = targets[None]
    if targets.ndim > 2:
        raise ValueError(f"{name} must have a sample per row, got shape {targets.shape}")
    if len(targets) != n_rows:
        raise ValueError(f"there are {n_rows} rows of inputs, but {name} has {len(targets)}")
    rows = require_finite(targets if targets.ndim == 2 else targets[:, None], name)
    if targets.ndim == 2 or n_outputs == 1:
        return np.ascontiguousarray(rows)
    one_hot = rows == np.arange(n_outputs)
    if not (is_class := one_hot.any(axis=1)).all():
        row = int(is_class.argmin())
        raise ValueError(
            f"{name} is a vector, so it must hold class indices from 0 to {n_outputs - 1} "
            f"for the model's {n_outputs} outputs; row {row} is {targets[row]:g}"
        )
    return np.asarray(one_hot, np.float64)


def require_finite(rows: Floats, name: str) -> Floats:
    # One quick pass clears most data; a sum that merely overflows gets the closer look.
    if not np.isfinite(np.einsum("ij->", rows)) and not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        shown = "NaN" if np.isnan(rows[row, column]) else rows[row, column]
        raise ValueError(f"{name} has {shown} at row {row}, column {column}")
    return rows


def require_count(count: object, name: str, least: int = 1) -> int:
    if isinstance(count, bool) or not isinstance(count, int | np.integer):
        raise TypeError(f"{name} must be a whole number, got {count!r}")
    if count < least:
        raise ValueError(f"{name} must be at least {least}, got {count}")
    return int(count)
