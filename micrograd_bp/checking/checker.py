"""`check_backprop`: test a learner's own backpropagation, and name the mistake in it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from micrograd_bp import nn
from micrograd_bp.arrays import as_floats
from micrograd_bp.checking.comparison import autograd_backprop
from micrograd_bp.checking.mistakes import SLIPS, Problem, gradients_with
from micrograd_bp.engine.op import Floats
from micrograd_bp.nn.data import require_count
from micrograd_bp.nn.losses import LOSSES, Loss, as_loss
from micrograd_bp.text import for_terminal

TRIALS = 3
TOLERANCE = 1e-5  # of an array's largest entry: finite differences and float32 pass
_KINDS = ("weights", "biases")
_MATCHED_OUTPUT = {"cross_entropy": "softmax", "binary_cross_entropy": "sigmoid"}


@dataclass(frozen=True, repr=False)
class Verdict:
    """`layer` indexes `weights`: the wrong layer nearest the output. `factor` is for "scale"."""

    message: str
    mistake: str | None = None
    layer: int | None = None
    factor: float | None = None

    @property
    def ok(self) -> bool:
        return self.mistake is None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return for_terminal(self.message)


@dataclass(frozen=True)
class Trial:
    problem: Problem
    right: list[Any]  # [weight gradient, bias gradient] per layer, as is the next
    theirs: list[Any]

    def agrees(self, n: int, kind: int, expected: Floats) -> bool:
        theirs = self.theirs[n][kind]
        lost_in_update = 1e-13 / (self.problem.lr or 1)
        allowed = TOLERANCE * abs(expected).max() + lost_in_update
        return theirs.shape == expected.shape and bool((abs(theirs - expected) <= allowed).all())

    def differences(self, gradients: list[Any]) -> list[tuple[int, int]]:
        places = [(n, kind) for n in reversed(range(len(gradients))) for kind in (0, 1)]
        return [(n, kind) for n, kind in places if not self.agrees(n, kind, gradients[n][kind])]


def check_backprop(
    fn: Callable[..., Any],
    sizes: Sequence[int] = (3, 5, 4, 2),
    batch: int = 7,
    activation: str = "sigmoid",
    loss: Loss | str = "squared_error",
    reduction: str = "sum",
    lr: float | None = None,
    output: str | None = None,
    seed: int = 0,
) -> Verdict:
    """Hold `fn(weights, biases, X, T)` against autograd, on seeded random networks.

    `fn` returns (weight gradients, bias gradients), or, if `lr` gives the rate that it uses,
    the new (weights, biases). It gets float64 arrays, which it may change: weights indexed
    [from][to], 1-D biases, and a sample per row. `sizes` starts with the number of inputs.
    """
    if reduction not in ("mean", "sum"):
        raise ValueError(f"reduction must be 'mean' or 'sum', got {reduction!r}")
    if lr is not None and not 0 < lr < math.inf:
        raise ValueError(f"lr must be above 0, got {lr}")
    loss = as_loss(loss)
    template = nn.MLP(sizes[0], sizes[1:], activation, output or _MATCHED_OUTPUT.get(loss.__name__))
    hidden, last = template.activation, template.output
    if not (isinstance(hidden, str) and isinstance(last, str) and loss in LOSSES.values()):
        raise ValueError("check_backprop knows only the built-in activations and losses")
    scale = 1 / require_count(batch, "batch") if reduction == "mean" else 1.0
    rng, trials = np.random.default_rng(seed), []
    for _ in range(TRIALS):
        numbers = _random_numbers(rng, sizes, require_count(batch, "batch"), loss)
        trials.append(_run(fn, Problem(*numbers, hidden, last, loss.__name__, scale, lr or 0.0)))

    wrong = [(*place, trial) for trial in trials for place in trial.differences(trial.right)]
    if not wrong:
        shape = "-".join(map(str, sizes))
        return Verdict(f"Right: it agrees with autograd on {TRIALS} random {shape} networks.")
    n, kind, trial = max(wrong, key=lambda place: (place[0], -place[1]))
    mistake, advice, factor = _diagnose(trials)
    where = "the output layer" if n == len(sizes) - 2 else "a hidden layer"
    return Verdict(
        f"Wrong ({mistake}). Going back from the output, the first wrong layer is "
        f"weights[{n}], {where}.\n{_evidence(trial, n, kind)}\n{advice}",
        mistake,
        n,
        factor,
    )


def _random_numbers(
    rng: "np.random.Generator", sizes: Sequence[int], batch: int, loss: Loss
) -> tuple[list[Floats], list[Floats], Floats, Floats]:
    weights = [rng.normal(size=(a, b)) * 1.5 / math.sqrt(a) for a, b in zip(sizes, sizes[1:])]
    biases = [rng.normal(0.2, 0.5, size) for size in sizes[1:]]
    T = rng.uniform(size=(batch, sizes[-1]))
    if loss is not nn.squared_error:  # right code may count on targets of 0 and 1
        T = np.eye(sizes[-1])[T.argmax(axis=1)] if loss is nn.cross_entropy else T.round()
    return weights, biases, rng.normal(size=(batch, sizes[0])), T


def _run(fn: Callable[..., Any], p: Problem) -> Trial:
    model = nn.MLP.from_weights(p.weights, p.biases, p.activation, p.output)
    _, for_weights, for_biases = autograd_backprop(model, p.X, p.T, LOSSES[p.loss])
    right = [[w * p.scale, b * p.scale] for w, b in zip(for_weights, for_biases or [])]

    given = [w.copy() for w in p.weights], [b.copy() for b in p.biases]
    setting = (
        f"check_backprop gave it weights of shapes {[w.shape for w in p.weights]}, indexed "
        f"[from][to], and {len(p.X)} samples as rows; sizes= and batch= change that"
    )
    try:
        returned = fn(*given, p.X.copy(), p.T.copy())
    except Exception as error:
        error.add_note(setting)
        raise
    if returned is None and p.lr:
        returned = given  # it updated them in place
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        wanted = "(new weights, new biases)" if p.lr else "(weight_grads, bias_grads)"
        raise TypeError(f"the function must return {wanted}, got {returned!r:.60}")
    parts = [[None] * len(right) if part is None else list(part) for part in returned]
    if any(len(part) != len(right) for part in parts):
        raise ValueError(f"the function must return one array per layer. {setting}")
    theirs = [
        [_as_gradient(new, old, p.lr) for new, old in zip(news, olds)]
        for news, olds in zip(zip(*parts), zip(p.weights, p.biases))
    ]
    return Trial(p, right, theirs)


def _as_gradient(returned: Any, old: Floats, lr: float) -> Floats:
    if returned is None:
        return np.zeros_like(old)
    new = as_floats(returned, "what the function returned")
    if new.squeeze().shape == old.squeeze().shape and 1 in (old.ndim, new.ndim):
        new = new.reshape(old.shape)  # a bias as a row or a column is still right
    if lr and new.shape != old.shape and new.shape == old.T.shape:
        old = old.T
    return (old - new) / lr if lr and new.shape == old.shape else new


def _diagnose(trials: list[Trial]) -> tuple[str, str, float | None]:
    depth = len(trials[0].right)
    scopes = [range(depth), range(depth - 1), *([n] for n in range(depth))]
    for slip, (mistake, advice) in SLIPS.items():
        for layers in scopes:
            if not any(t.differences(gradients_with(slip, layers, t.problem)) for t in trials):
                return mistake, advice, None
    factor = _common_factor(trials)
    if factor == -1:
        advice = "Use output − target and subtract the gradient, or target − output and add."
        return "sign", f"The sign is flipped. {advice}", factor
    if factor is not None:
        problem = trials[0].problem
        causes = {
            2.0: "The error is ½·Σ(o − t)², and the ½ cancels the 2 of the square.",
            0.5: "The ½ of the error cancels the 2 of the square, so none is left.",
            1 / len(problem.X): "You take the mean of the samples: sum, or pass reduction='mean'.",
            len(problem.X): "You sum the samples: divide by their number, or pass reduction='sum'.",
        }
        known = (
            cause for size, cause in causes.items() if math.isclose(size, factor, rel_tol=1e-4)
        )
        advice = next(known, "Look for a stray constant, a sign, or a rate other than lr.")
        kinds = {kind for trial in trials for _, kind in trial.differences(trial.right)}
        if len(kinds) == 1:
            advice = f"Only the {_KINDS[kinds.pop()]} are off: treat weights and biases alike."
        return "scale", f"Your gradient is {factor:.4g} times the right one. {advice}", factor
    return "unknown", _advice_on_layout(trials[0]), None


def _advice_on_layout(trial: Trial) -> str:
    sizes = [[array.size for array in layer] for layer in trial.right]
    theirs = [[array.size for array in layer] for layer in trial.theirs]
    if sizes != theirs and sizes == [layer[::-1] for layer in theirs]:
        return "The biases come first. Return the weights' list first, then the biases'."
    if sizes != theirs and sizes == theirs[::-1]:
        return "The layers are in reverse order. List them from the input to the output."
    form = "gradients, leave out lr" if trial.problem.lr else "updated weights, pass lr"
    return (
        "No single known mistake gives these numbers: work one sample beside mg.explain. If you "
        f"return {form}; if you update after each sample, pass batch=1."
    )


def _common_factor(trials: list[Trial]) -> float | None:
    """The one constant that explains every wrong array; it may compound layer by layer."""
    wrong = {place: t for t in reversed(trials) for place in t.differences(t.right)}
    (n, kind), trial = max(wrong.items(), key=lambda item: item[0])
    right, theirs = trial.right[n][kind], trial.theirs[n][kind]
    if theirs.shape != right.shape or not right.any() or not np.isfinite(theirs).all():
        return None
    factor = float(np.vdot(right, theirs) / np.vdot(right, right))
    factor = -1.0 if math.isclose(factor, -1, rel_tol=TOLERANCE) else factor
    powers = range(1, len(trial.right) + 1)
    explains = abs(factor) > TOLERANCE and all(
        any(all(t.agrees(n, kind, factor**k * t.right[n][kind]) for t in trials) for k in powers)
        for n, kind in wrong
    )
    return factor if explains else None


def _evidence(trial: Trial, n: int, kind: int) -> str:
    right, theirs, p = trial.right[n][kind], trial.theirs[n][kind], trial.problem
    name = f"{_KINDS[kind]}[{n}]"
    if theirs.shape != right.shape:
        return f"For {name} you have shape {theirs.shape}; autograd has {right.shape}."
    at = np.unravel_index(np.nan_to_num(abs(theirs - right), nan=np.inf).argmax(), right.shape)
    name += "".join(f"[{i}]" for i in at)
    if p.lr:
        old = (p.weights, p.biases)[kind][n]
        right, theirs = old - p.lr * right, old - p.lr * theirs
    subject = "new value" if p.lr else "gradient"
    return f"Your {subject} of {name} is {theirs[at]:.8g}; autograd's is {right[at]:.8g}."
