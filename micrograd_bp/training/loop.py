"""`fit`: read the request, choose the coordinates and the engine, and train."""

from typing import Any

import numpy as np

from micrograd_bp import nn, optim
from micrograd_bp.engine.op import Floats, as_number
from micrograd_bp.engine.refusals import TraceError
from micrograd_bp.nn.data import by_name, require_count
from micrograd_bp.nn.losses import Loss, as_loss
from micrograd_bp.nn.memory import Names, column_names, names_after
from micrograd_bp.nn.network import Seed
from micrograd_bp.nn.sample import samples_for
from micrograd_bp.training.eager import EagerTrainer
from micrograd_bp.training.epochs import progress_bar, train
from micrograd_bp.training.history import History
from micrograd_bp.training.job import Job, Trainer
from micrograd_bp.training.request import output_kinds, require_reachable
from micrograd_bp.training.scaling import DEFAULTS, scaling_for


def fit(
    model: nn.Module,
    X: Any,
    T: Any,
    loss: Loss | str = nn.squared_error,
    optimizer: optim.Optimizer | None = None,
    epochs: int = 1000,
    batch_size: int | None = None,
    reduction: str = "mean",
    shuffle: bool = True,
    seed: Seed = None,
    tol: float | None = None,
    validation: tuple[Any, Any] | None = None,
    progress: bool | None = None,
    compile: bool = True,
) -> History:
    """Train `model` in place on inputs X and targets T, a sample per row.

    T may also be a vector: the targets of a single output, or class indices for several.
    `loss(outputs, targets)` gets two lists. `optimizer=None` is Adam(lr=0.05, eps=0.002),
    on an MLP with steps that suit the scale of the data, and `batch_size=None` is the full
    batch. Training stops early once an epoch's mean loss is below `tol`.
    `progress=None` shows a bar on a terminal or in a notebook.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"fit trains an nn.Module, got {type(model).__name__}")
    if reduction not in ("mean", "sum"):
        raise ValueError(f"reduction must be 'mean' or 'sum', got {reduction!r}")
    if validation is not None and not (
        isinstance(validation, tuple | list) and len(validation) == 2
    ):
        raise TypeError("validation must be a pair (X, T)")
    loss, epochs = as_loss(loss), require_count(epochs, "epochs", least=0)
    tol = -np.inf if tol is None else as_number(tol)
    if optimizer is not None and (isinstance(optimizer, type) or not hasattr(optimizer, "step")):
        raise TypeError(f"optimizer must be like optim.SGD(params, lr), got {optimizer!r}")
    names, trains_all = names_after(model, X, T), optimizer is None
    (X, T), held_out = _samples(model, loss, (X, T), validation, names)
    size = len(X) if batch_size is None else min(require_count(batch_size, "batch_size"), len(X))
    rng = np.random.default_rng(seed) if shuffle and size < len(X) else None

    scaling = scaling_for(model, X, T, loss) if trains_all else None
    if optimizer is None:
        optimizer = scaling.optimizer if scaling else optim.Adam(model.parameters(), **DEFAULTS)
    centring, first_step = scaling.centring if scaling else None, getattr(optimizer, "steps", None)
    job = Job(model, loss, optimizer, X, T, size, reduction == "mean", trains_all, centring)
    try:
        if scaling:
            scaling.start()
        trainer = _trainer(job, compile)
        try:
            with progress_bar(progress, epochs) as report:
                return train(job, trainer, epochs, rng, tol, held_out, report)
        finally:
            trainer.finish()
    finally:
        if scaling:
            scaling.finish()
        if names != model._mg_columns and getattr(optimizer, "steps", 1) != first_step:
            vars(model)["_mg_columns"] = names


def _samples(
    model: nn.Module, loss: Loss, data: Any, validation: Any, names: tuple[Names, Names]
) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats] | None]:
    kinds: list[object] = []

    def count_outputs(x: Floats) -> int:
        kinds[:] = kinds or output_kinds(model, x)
        return len(kinds)

    X, T = samples_for(model, data[0], data[1], count_outputs)
    require_reachable(T, kinds, loss)
    if validation is None:
        return (X, T), None
    X_out = by_name(validation[0], names[0], "validation X")
    T_out = by_name(validation[1], column_names(validation[1]) and names[1], "validation T")
    held_out = samples_for(model, X_out, T_out, count_outputs, "validation ")
    if (widths := [a.shape[1] for a in held_out]) != [X.shape[1], T.shape[1]]:
        raise ValueError(
            f"validation X and T have {widths[0]} and {widths[1]} columns, but those for training "
            f"have {X.shape[1]} and {T.shape[1]}"
        )
    return (X, T), held_out


def _trainer(job: Job, compile: bool) -> Trainer:
    if not compile:
        return EagerTrainer(job)
    from micrograd_bp.training.compiled import CompiledTrainer

    try:
        return CompiledTrainer(job)
    except TraceError as error:
        return EagerTrainer(job, error)
