"""Training on the eager engine: forward, backward, step."""

import math
from typing import Any

import numpy as np

from micrograd_bp.engine import calls, handlers, scope
from micrograd_bp.engine.op import Floats, as_number
from micrograd_bp.engine.refusals import TraceError
from micrograd_bp.engine.sweep import sort_results
from micrograd_bp.engine.value import Value
from micrograd_bp.nn.module import as_list, say_why_eager
from micrograd_bp.training.job import Indices, Job, require_overlap
from micrograd_bp.training.request import Audit


class EagerTrainer:
    steps_per_call = 1

    def __init__(self, job: Job, reason: TraceError | None = None) -> None:
        self.job, self.reason = job, reason
        self.audit, self.unaudited = Audit(job), max(2, len(job.X))
        self.weights = getattr(job.optimizer, "params", None) or job.model.parameters()
        require_overlap(job.model.parameters(), self.weights)
        self.needs_watch = any(map(handlers.needs_watch, (job.model, job.loss)))

    def loss(self, x: Floats, t: Floats) -> Value:
        job, call = self.job, scope.Call(self.job.model, self.needs_watch)

        def work() -> Any:
            outputs = as_list(calls.callee(job.model)(x.tolist()))
            return calls.callee(job.loss)(outputs, t.tolist())

        result = calls.run(call, work)
        loss = result if isinstance(result, Value) else Value(as_number(result))
        if self.unaudited:  # a branch can hide a parameter from some rows
            self.unaudited -= 1
            used = (x for node in sort_results([loss], call.began) for x in node._operands)
            self.audit.check(x for x in used if x._born < call.began or not x._operands)
        if self.reason:  # by now, a real fault would have been raised
            say_why_eager("fit", self.reason)
            self.reason = None
        return loss

    def run(self, rows: Indices, bounds: Indices) -> Floats:
        job, batch, total = self.job, rows[bounds[0] : bounds[1]], 0.0
        job.optimizer.zero_grad()
        for row in batch:
            loss = self.loss(job.X[row], job.T[row])
            (loss / len(batch) if job.mean else loss).backward()
            total += loss.data
            if not math.isfinite(total):
                break
        before, is_finite = self.snapshot(), False
        try:
            if math.isfinite(total):
                with np.errstate(all="ignore"):
                    job.centring.step(job.optimizer) if job.centring else job.optimizer.step()
                is_finite = all(math.isfinite(weight.data) for weight in self.weights)
        finally:  # Ctrl-C, too, must not leave half a step
            if not is_finite:
                self.restore(before)
        return np.array([total] if is_finite else [])

    def evaluate(self, X: Floats, T: Floats) -> float:
        return math.fsum(self.loss(x, t).data for x, t in zip(X, T)) / len(X)

    def snapshot(self) -> Any:
        return [weight.data for weight in self.weights], dict(vars(self.job.optimizer))

    def restore(self, snapshot: Any) -> None:
        numbers, attributes = snapshot
        vars(self.job.optimizer).update(attributes)
        for weight, number in zip(self.weights, numbers):
            weight.data = number

    def finish(self) -> None:
        self.job.model.zero_grad()
        self.job.optimizer.zero_grad()
