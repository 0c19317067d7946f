"""Training in native code: trace the model, loss and rule; move the weights in and out."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from micrograd_bp.arrays.nests import Static
from micrograd_bp.compiler.models import row_of
from micrograd_bp.compiler.runtime.kernels import Kernel
from micrograd_bp.compiler.tracing.surroundings import (
    Snapshot,
    identities,
    trace_purely,
    variants_of,
)
from micrograd_bp.compiler.tracing.trace import Trace, Traced, traced
from micrograd_bp.engine.calls import callee
from micrograd_bp.engine.functions import total
from micrograd_bp.engine.op import Floats, Scalar, quietly
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.store import write_at_once
from micrograd_bp.nn.losses import LOSSES
from micrograd_bp.nn.module import as_list
from micrograd_bp.training import steps
from micrograd_bp.training.eager import EagerTrainer
from micrograd_bp.training.job import Indices, Job, require_overlap
from micrograd_bp.training.request import Audit
from micrograd_bp.training.rule import trace_rule

NANOSECONDS_A_CALL = 1.5e7
ROWS_A_CALL = 2**18


class _Sample:
    """The trace of one sample's loss, and what has been made of it."""

    def __init__(self, found: Traced, params: list[Any]) -> None:
        self.body, self.layout, _ = found
        slot_of = dict(zip(self.layout.values, self.layout.slots.tolist()))
        self.slots = np.array([slot_of[param] for param in params])
        self.has_frozen = len(params) < len(slot_of)
        self.kernels: dict[Any, Kernel] = {}

    @cached_property
    def losses(self) -> Kernel:
        return steps.losses_kernel(self.body)


class CompiledTrainer:
    def __init__(self, job: Job) -> None:
        self.job, optimizer = job, job.optimizer
        rule = trace_rule(optimizer)
        key: tuple[Any, ...] = id(job.model), Static(job.loss), identities(list(optimizer.params))
        key += job.X.shape[1], job.T.shape[1]
        # A loss of the user's may read the biases, and then the centre is part of its trace.
        self.traced_centring = job.centring if job.loss not in LOSSES.values() else None
        key += (self.traced_centring and self.traced_centring.centre.tobytes(),)
        self.sample = sample = variants_of(job.model).get(key, self.compile)
        self.layout, self.slots = sample.layout, sample.slots
        if sample.has_frozen:
            Audit(job).check(self.layout.values)
        batch = job.batch_size if job.batch_size <= steps.MAX_BATCH else None
        plan = steps.Plan(batch, job.mean, sample.has_frozen)
        if (rule.program, plan) not in sample.kernels:
            sample.kernels[rule.program, plan] = steps.steps_kernel(sample.body, rule, plan)
        self.kernel = sample.kernels[rule.program, plan]
        self.numbers = np.zeros((1 + len(optimizer.state), self.layout.size))  # weights, and state
        self.numbers[0] = self.layout.store.current()
        if job.centring:
            self.numbers[0, self.slots] = job.centring.to_centred(self.numbers[0, self.slots])
        self.numbers[1:, self.slots], self.steps = optimizer.state, optimizer.steps
        self.trained = np.zeros((int(sample.has_frozen), self.layout.size))
        self.trained[:, self.slots] = 1
        self.X = self.centred(job.X)
        row_time = self.layout.size / 20 + len(sample.body.program.code) / 20
        step_time = row_time * job.batch_size + self.layout.size / 10 + 30
        self.steps_per_call = max(
            1, min(int(NANOSECONDS_A_CALL / step_time), ROWS_A_CALL // job.batch_size)
        )

    def compile(self) -> tuple[_Sample, Snapshot]:
        job = self.job
        once = partial(traced, self.trace, job.model, True)
        roots = {"model": job.model, "loss": job.loss}
        found, snapshot = trace_purely(once, roots, has_fallback=True)
        return _Sample(found, job.optimizer.params), snapshot

    def trace(self, trace: Trace) -> tuple[list[Scalar], None]:
        job = self.job
        trace.frozen_progress = (
            "the model or the loss reads the optimizer's `{}`, which each step changes"
        )
        x, t = (row_of(trace, data.shape[1])[1] for data in (job.X, job.T))
        outputs = as_list(callee(job.model)(x))
        for neuron in self.traced_centring.neurons if self.traced_centring else ():
            trace.substitutes[neuron.b] = partial(self.raw_bias, neuron)  # type: ignore[index]
        loss = +callee(job.loss)(outputs, t)
        trace.substitutes.clear()
        used = trace.parameters.values()
        if any(weight._operands for weight in used):
            Audit(job).check(used)
            refuse("the model uses a Value that was computed before its forward pass")
        require_overlap(used, job.optimizer.params)
        known = set(used)
        for weight in job.optimizer.params:  # momentum moves even a weight without gradient
            if weight not in known:
                trace.read(weight)
        return [loss], None

    def raw_bias(self, neuron: Any) -> Scalar:
        centre = self.job.centring.centre.tolist()  # type: ignore[union-attr]
        return neuron.b - total(weight * mean for weight, mean in zip(neuron.w, centre))

    def centred(self, X: Floats) -> Floats:
        return X - self.job.centring.centre if self.job.centring else X

    def arrays(self, rows: Floats) -> list[Floats]:
        return [array for row in rows for array in self.layout.split(row)]

    def run(self, rows: Indices, bounds: Indices) -> Floats:
        numbers, losses = np.zeros_like(self.numbers), np.empty(len(bounds) - 1)
        settings = map(float, (len(losses), self.steps, self.job.optimizer.lr))
        data = self.X, self.job.T, np.ascontiguousarray(rows), bounds
        arrays = [x for each in (self.numbers, self.trained, numbers) for x in self.arrays(each)]
        with self.kernel.crew.threads(int(bounds[-1] - bounds[0])) as threads:
            is_alone = threads < self.kernel.crew.most
            (self.kernel.run_alone if is_alone else self.kernel.run)(
                *settings, *data, *arrays, losses
            )
        if np.isfinite(losses).all() and np.isfinite(numbers[0, self.slots]).all():
            self.numbers, self.steps = numbers, self.steps + len(losses)
            return losses
        if len(losses) == 1:
            self.let_the_loss_object(rows[bounds[0] : bounds[1]])
            return np.empty(0)
        middle = len(losses) // 2  # find the step that diverged, by halves
        losses = self.run(rows, bounds[: middle + 1])
        return (
            losses if len(losses) < middle else np.append(losses, self.run(rows, bounds[middle:]))
        )

    def let_the_loss_object(self, rows: Indices) -> None:
        """Compiled, a built-in loss gives NaN where it would raise. Training ends either way."""
        job = self.job
        faulty = rows[np.isnan(self.losses(job.X[rows], job.T[rows]))][:1]
        if len(faulty) and abs(self.numbers[0, self.slots]).max() < 1e30:
            self.finish()
            with quietly():
                EagerTrainer(job).evaluate(job.X[faulty], job.T[faulty])

    def losses(self, X: Floats, T: Floats) -> Floats:
        losses, weights = np.empty(len(X)), self.layout.split(self.numbers[0])
        self.sample.losses.run(float(len(X)), self.centred(X), T, *weights, losses)
        return losses

    def evaluate(self, X: Floats, T: Floats) -> float:
        with np.errstate(all="ignore"):
            return float(self.losses(X, T).sum() / len(X))

    def snapshot(self) -> Any:
        return self.numbers, self.steps

    def restore(self, snapshot: Any) -> None:
        self.numbers, self.steps = snapshot

    def finish(self) -> None:
        optimizer, weights = self.job.optimizer, self.numbers[0].copy()
        if self.job.centring:
            weights[self.slots] = self.job.centring.to_raw(weights[self.slots])
        optimizer.state, optimizer.steps = self.numbers[1:].take(self.slots, axis=1), self.steps
        if self.sample.has_frozen:
            write_at_once(optimizer.params, weights[self.slots].tolist())
        else:
            self.layout.store.assign(weights[self.layout.slots])
        optimizer.zero_grad()
