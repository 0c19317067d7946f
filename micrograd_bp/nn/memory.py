"""What a model remembers besides its weights. The attributes' names keep clear of users' own."""

from typing import Any, TypeAlias

from micrograd_bp.engine.scope import Opaque

Names: TypeAlias = tuple[str, ...] | None
Scales: TypeAlias = tuple[list[float], float]  # of each input, and of the targets


class Memory(Opaque):
    scales: Scales | None = None
    progress: Any = None  # where `fit`'s own optimizer stopped


def memory_of(model: object) -> Memory:
    return vars(model).setdefault("_mg_memory", Memory())  # type: ignore[no-any-return]


def scales_of(model: Any) -> Scales | None:
    """Those that `fit` had, unless the model has since been given another first layer."""
    scales = memory_of(model).scales
    return scales if scales and len(scales[0]) == model.n_inputs else None


def column_names(table: Any) -> Names:
    columns = getattr(table, "columns", None)
    return None if columns is None else tuple(map(str, columns))


def are_default(names: tuple[str, ...]) -> bool:
    """pandas' own labels, 0, 1, 2 and so on, which any real names outrank."""
    return names == tuple(map(str, range(len(names))))


def input_names(model: Any) -> Names:
    """Those that the model remembers, unless it has since been given another first layer."""
    names: Names = getattr(model, "_mg_columns", [None])[0]
    return names if names and len(names) == getattr(model, "n_inputs", len(names)) else None


def target_names(model: Any, T: Any = None) -> Names:
    """Those that the model remembers, unless T is about something else altogether."""
    names: Names = model._mg_columns[1]
    given = column_names(T)
    return names if names and (given is None or not set(names).isdisjoint(given)) else None


def names_after(model: Any, X: Any, T: Any) -> tuple[Names, Names]:
    """What the model will remember once it has been trained on these."""
    known, given = input_names(model), column_names(X)
    is_outranked = known and given and are_default(known) and set(known) != set(given)
    return given if is_outranked else known or given, target_names(model, T) or column_names(T)
