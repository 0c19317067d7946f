"""Training in native code: trace the model, loss and rule; move the weights in and out."""

from functools import partial
from typing import Any

import numpy as np

from micrograd_bp.arrays.nests import Static
from micrograd_bp.compiler import native
from micrograd_bp.compiler.kernels import packed
from micrograd_bp.compiler.networks import cache, phases, steps
from micrograd_bp.compiler.networks.layout import aligned_zeros
from micrograd_bp.compiler.networks.tracing import Network, NetworkTrace, trace_network
from micrograd_bp.compiler.networks.updates import Plan
from micrograd_bp.compiler.surroundings import identities, variants_of
from micrograd_bp.engine import Value
from micrograd_bp.engine.functions import total
from micrograd_bp.engine.op import Floats, Scalar, quietly
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.value import data_of
from micrograd_bp.nn.losses import LOSSES
from micrograd_bp.nn.module import as_list
from micrograd_bp.training.eager import EagerTrainer
from micrograd_bp.training.job import Indices, Job, require_overlap, write_at_once
from micrograd_bp.training.request import Audit
from micrograd_bp.training.rule import trace_rule

NANOSECONDS_A_CALL = 1.5e7
ROWS_A_CALL = 2**18


class CompiledTrainer:
    def __init__(self, job: Job) -> None:
        self.job, optimizer = job, job.optimizer
        self.is_mean = job.mean and job.batch_size > 1
        rule = trace_rule(optimizer)
        params = identities(list(optimizer.params))
        key: tuple[Any, ...] = id(job.model), Static(job.loss), params, self.is_mean
        key += job.X.shape[1], job.T.shape[1]
        # A loss of the user's may read the biases, and then the centre is part of its trace.
        self.traced_centring = job.centring if job.loss not in LOSSES.values() else None
        key += (self.traced_centring and self.traced_centring.centre.tobytes(),)
        roots = {"model": job.model, "loss": job.loss}
        traced = variants_of(job.model).get(key, lambda: trace_network(self.trace, roots))
        network, weights = traced.network, traced.weights
        self.uses = weights
        is_in_order = traced.identities == params  # as in an MLP
        if not is_in_order:
            Audit(job).check(weights)
        homes, trained = (
            (None, np.arange(len(weights))) if is_in_order else _match(weights, optimizer.params)
        )
        self.homes = homes
        plan = Plan(
            *rule,
            batch=min(job.batch_size, steps.MAX_BLOCK + 1),
            homes=b"" if homes is None else homes.tobytes(),
            has_frozen=len(weights if homes is None else np.unique(homes)) > len(trained),
            width=native.host_width(),
            cores=native.core_count(),
        )
        self.kernel = cache.kernel_for(steps.StepKernel, network, plan)
        layout = self.kernel.layout
        self.slots, self.weights = layout.slots[trained], aligned_zeros(layout.size)
        self.state = aligned_zeros(layout.size * len(optimizer.state)).reshape(-1, layout.size)
        self.read_model()
        self.X = self.centred(job.X)
        self.buffers = {name: aligned_zeros(size) for name, size in self.kernel.sizes.items()}
        self.buffers |= {
            "parameters": self.weights,
            "state": self.state,
            "gradients": aligned_zeros(layout.size),
            "trainable": layout.spread(1.0, self.slots) if plan.has_frozen else self.weights,
            "settings": np.append(optimizer.lr, np.zeros(16)),
        }
        step_time = self.kernel.nanoseconds * job.batch_size + layout.used / 10 + 30
        self.steps_per_call = max(
            1, min(int(NANOSECONDS_A_CALL / step_time), ROWS_A_CALL // job.batch_size)
        )

    def read_model(self) -> None:
        slots = self.kernel.layout.slots
        self.weights[slots] = np.frombuffer(packed(self.uses))
        if self.job.centring:  # a bias that the loss uses too is in more than one slot
            numbers = self.job.centring.to_centred(self.weights[self.slots])
            self.weights[self.slots] = numbers
            if self.homes is not None:
                self.weights[slots] = self.weights[slots][self.homes]
        for row, numbers in zip(self.state, self.job.optimizer.state):
            row[self.slots] = numbers
        self.steps = self.job.optimizer.steps

    def trace(self, trace: NetworkTrace) -> Network:
        job, trace.is_training = self.job, True
        sizes = job.X.shape[1], job.T.shape[1]
        outputs = as_list(job.model(trace.row("X", sizes[0])))
        for neuron in self.traced_centring.neurons if self.traced_centring else ():
            trace.substitutes[neuron.b] = partial(self.raw_bias, neuron)
        loss = job.loss(outputs, trace.row("T", sizes[1]))
        trace.substitutes.clear()
        seed = trace.load("settings", 1) if self.is_mean else 1.0
        packs, gradients = trace.backward(loss, seed)
        loss, used = data_of(loss), trace.weights()
        if identities(used) != identities(list(job.optimizer.params)):
            if any(weight._operands for weight in used):
                refuse("the model uses a Value that was computed before its forward pass")
            require_overlap(used, job.optimizer.params)
            known = set(used)
            for weight in job.optimizer.params:  # momentum moves even a weight without gradient
                if weight not in known:
                    trace.parameter(weight)
        singles = trace.pack_gradients(trace.parameters, gradients)
        return trace.network([loss, 0.0, singles, *packs], *sizes)

    def raw_bias(self, neuron: Any) -> Scalar:
        centre = self.job.centring.centre.tolist()  # type: ignore[union-attr]
        return neuron.b - total(weight * mean for weight, mean in zip(neuron.w, centre))

    def centred(self, X: Floats) -> Floats:
        return X - self.job.centring.centre if self.job.centring else X

    def call(self, X: Floats, T: Floats, rows: Indices, bounds: Indices, learns: bool) -> Floats:
        """Each step's total loss. Other threads run long steps, so that Ctrl-C is heard here."""
        losses = np.zeros(len(bounds) - 1)
        signals = np.zeros(phases.FIRST_PART + phases.LINE * self.kernel.parts, np.int64)
        arrays = self.buffers | {"X": X, "T": T, "all_order": rows, "bounds": bounds}
        arrays |= {"losses": losses, "signals": signals}
        arguments = *(arrays[name] for name in self.kernel.ARRAYS), len(losses), self.steps, learns
        count, each = int(bounds[-1] - bounds[0]), self.kernel.nanoseconds
        with self.kernel.crew.threads(count, each) as threads:
            native.on_threads(
                lambda: self.kernel.run(*arguments),
                threads,
                cancel=lambda: signals.put(phases.STOP, 1),
                takes_part=count * each < 4 * NANOSECONDS_A_CALL,
            )
        return losses

    def run(self, rows: Indices, bounds: Indices) -> Floats:
        before, is_finite = self.snapshot(), False
        try:
            losses = self.call(self.X, self.job.T, rows, bounds, learns=True)
            self.steps += len(losses)
            is_finite = bool(
                np.isfinite(losses).all() and np.isfinite(self.weights[self.slots]).all()
            )
        finally:
            if not is_finite:
                self.restore(before)
        if is_finite:
            return losses
        if len(losses) == 1:
            return self.second_opinion(rows, bounds)
        middle = len(losses) // 2  # find the step that diverged, by halves
        losses = self.run(rows, bounds[: middle + 1])
        return (
            losses if len(losses) < middle else np.append(losses, self.run(rows, bounds[middle:]))
        )

    def second_opinion(self, rows: Indices, bounds: Indices) -> Floats:
        """Unless the weights have plainly exploded, the eager engine judges a step that failed.

        It can raise a loss's own error, and it keeps the NaN of an untaken branch out of the
        gradient, which a matrix product cannot.
        """
        if abs(self.weights[self.slots]).max() > 1e30:
            return np.empty(0)
        self.finish()
        with quietly():
            losses = EagerTrainer(self.job).run(rows, bounds)
        self.read_model()
        return losses

    def evaluate(self, X: Floats, T: Floats) -> float:
        bounds = np.append(np.arange(0, len(X), self.job.batch_size), len(X))
        return float(
            self.call(self.centred(X), T, np.arange(len(X)), bounds, learns=False).sum() / len(X)
        )

    def snapshot(self) -> Any:
        return self.weights.copy(), self.state.copy(), self.steps

    def restore(self, snapshot: Any) -> None:
        self.weights[:], self.state[:], self.steps = snapshot

    def finish(self) -> None:
        optimizer = self.job.optimizer
        numbers, state = self.weights[self.slots], self.state.take(self.slots, axis=1)
        numbers = self.job.centring.to_raw(numbers) if self.job.centring else numbers
        optimizer.state, optimizer.steps = state, self.steps
        write_at_once(optimizer.params, numbers.tolist())
        optimizer.zero_grad()


def _match(uses: list[Value], params: list[Value]) -> tuple[Indices | None, Indices]:
    """For each use its weight's first use (None if none is shared), and that of each param."""
    first = dict(zip(reversed(uses), reversed(range(len(uses)))))
    homes = np.array([first[use] for use in uses], np.int64) if len(first) < len(uses) else None
    return homes, np.array([first[param] for param in params], np.int64)
