"""`fit`: check the request, then run epochs until they are done or `tol` is met."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from micrograd_bp import nn, optim
from micrograd_bp.engine.op import Floats, as_number
from micrograd_bp.nn.data import as_inputs, as_targets, require_count
from micrograd_bp.nn.losses import LOSSES, Loss, as_loss
from micrograd_bp.nn.module import UNTRACEABLE, as_list, say_why_eager
from micrograd_bp.nn.network import Seed
from micrograd_bp.training.eager import EagerTrainer
from micrograd_bp.training.history import History
from micrograd_bp.training.job import Indices, Job, Trainer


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
    and `batch_size=None` the full batch. Training stops early once an epoch's mean loss is
    below `tol`. `progress=None` shows a bar on a terminal or in a notebook.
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
    X, T = _samples(model, loss, X, T, "")
    held_out = None if validation is None else _samples(model, loss, *validation, "validation ")
    if held_out and (widths := [a.shape[1] for a in held_out]) != [X.shape[1], T.shape[1]]:
        raise ValueError(
            f"validation X and T have {widths[0]} and {widths[1]} columns, but those for training "
            f"have {X.shape[1]} and {T.shape[1]}"
        )
    size = len(X) if batch_size is None else min(require_count(batch_size, "batch_size"), len(X))
    job = Job(model, loss, _optimizer(model, optimizer), X, T, size, reduction == "mean")
    rng = np.random.default_rng(seed) if shuffle and size < len(X) else None

    trainer = _trainer(job, compile)
    try:
        with _progress(progress, epochs) as report:
            return _train(job, trainer, epochs, rng, tol, held_out, report)
    finally:
        trainer.finish()


def _samples(model: nn.Module, loss: Loss, X: Any, T: Any, kind: str) -> tuple[Floats, Floats]:
    X = as_inputs(X, model, f"{kind}X")
    if not len(X):
        raise ValueError(f"{kind}X has no rows")
    n_outputs = model.sizes[-1] if type(model) is nn.MLP else len(as_list(model(X[0].tolist())))
    T = as_targets(T, len(X), n_outputs, f"{kind}T")
    if loss in LOSSES.values():
        loss([0.5] * n_outputs, T[0].tolist())  # the loss itself knows what it refuses
    if loss in (nn.cross_entropy, nn.binary_cross_entropy):
        loss([0.5, 0.5], [T.min(), T.max()])
    return X, T


def _optimizer(model: nn.Module, optimizer: optim.Optimizer | None) -> optim.Optimizer:
    if optimizer is None:
        # With the usual eps, Adam rushes along tiny gradients and saturates the units: XOR
        # then sticks for 3 seeds in 100.
        return optim.Adam(model.parameters(), lr=0.05, eps=0.002)
    if isinstance(optimizer, type) or not hasattr(optimizer, "step"):
        raise TypeError(f"optimizer must be like optim.SGD(params, lr), got {optimizer!r}")
    return optimizer


def _trainer(job: Job, compile: bool) -> Trainer:
    if not compile:
        return EagerTrainer(job)
    from micrograd_bp.training.compiled import CompiledTrainer

    try:
        return CompiledTrainer(job)
    except UNTRACEABLE as error:
        reason = error
    trainer = EagerTrainer(job)
    trainer.loss(job.X[0], job.T[0])  # a real fault is raised again here
    say_why_eager("fit", reason)
    return trainer


def _train(
    job: Job,
    trainer: Trainer,
    epochs: int,
    rng: "np.random.Generator | None",
    tol: float,
    held_out: tuple[Floats, Floats] | None,
    report: Callable[[float, float], None],
) -> History:
    n, history = len(job.X), History()
    starts = np.arange(0, n, job.batch_size)
    steps = len(starts)

    def run(rows: Indices, bounds: Indices) -> Floats:
        losses = []
        for first in range(0, len(bounds) - 1, trainer.steps_per_call):
            part = bounds[first : first + trainer.steps_per_call + 1]
            losses.append(trainer.run(rows, part))
            if len(losses[-1]) < len(part) - 1:
                break
            report(len(history.loss) + part[-1] / n, losses[-1][-1] / (part[-1] - part[-2]))
        return losses[0] if len(losses) == 1 else np.concatenate(losses)

    # Short epochs run many to a call: coming back to Python costs more than they do.
    together = 1 if held_out else max(1, min(epochs, trainer.steps_per_call // steps))
    in_order = np.tile(np.arange(n), (together, 1))
    all_bounds = np.append(np.add.outer(np.arange(together) * n, starts), together * n)
    while (count := min(together, epochs - len(history.loss))) > 0:
        rows = (rng.permuted(in_order[:count], axis=1) if rng else in_order).ravel()
        bounds = all_bounds[: count * steps + 1]
        before = trainer.snapshot() if count > 1 else None
        losses = run(rows, bounds)
        means = losses[: len(losses) // steps * steps].reshape(-1, steps).sum(axis=1) / n
        if is_converged := (means < tol).any():
            means = means[: (means < tol).argmax() + 1]
            if len(means) < count:  # it ran on past the epoch that met tol
                trainer.restore(before)
                run(rows, bounds[: len(means) * steps + 1])
        history.loss += means.tolist()
        if held_out and len(means):
            history.validation_loss.append(trainer.evaluate(*held_out))
        if is_converged:
            break
        if len(means) < count:
            raise FloatingPointError(
                f"training diverged in epoch {len(history.loss) + 1}: the loss or a weight is no "
                "longer finite. The model keeps its last finite weights; try a lower learning "
                "rate (lr), and standardise the inputs"
            )
    return history


@contextmanager
def _progress(wanted: bool | None, epochs: int) -> Iterator[Callable[[float, float], None]]:
    """Yield a function to call with the epochs done so far and the latest loss."""
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules if wanted is None else wanted):
        yield lambda done, loss: None
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| epoch {n:.0f}/{total} [{elapsed}<{remaining}{postfix}]"
    with tqdm(total=epochs, bar_format=layout, miniters=0) as bar:

        def report(done: float, loss: float) -> None:
            bar.set_postfix_str(f"loss {loss:.4g}", refresh=False)
            bar.update(done - bar.n)

        yield report
        bar.total = round(bar.n)  # tol may have ended it early
